// Package service has the gRPC handlers. Each validates its request, calls the
// engine, and translates the error. None of them decides anything.
package service

import (
	"context"
	"errors"
	"log/slog"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Register adds Tenure's services to a gRPC server.
func Register(server grpc.ServiceRegistrar, e *engine.Engine, log *slog.Logger) {
	h := handler{engine: e, log: log}
	tenurev1.RegisterAgentServiceServer(server, &agents{handler: h})
	tenurev1.RegisterMemberServiceServer(server, &members{handler: h})
	tenurev1.RegisterClaimServiceServer(server, &claims{handler: h})
	tenurev1.RegisterPolicyServiceServer(server, &policies{handler: h})
	tenurev1.RegisterObjectServiceServer(server, &objects{handler: h})
	tenurev1.RegisterStoreServiceServer(server, &wholeStore{handler: h})
}

// handler is what all the services share.
type handler struct {
	engine *engine.Engine
	log    *slog.Logger
}

// toStatus translates the error of a whole call. It passes nil on.
func (h handler) toStatus(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	if _, ok := status.FromError(err); ok && !errors.Is(err, store.ErrUnavailable) {
		return err // ours already, or that of a stream whose reader has gone
	}
	return h.translate(err)
}

// translate gives any error a reason.
func (h handler) translate(err error) *api.Error {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e
	}
	switch {
	case errors.Is(err, store.ErrUnavailable):
		return api.Errorf(api.ReasonStoreUnavailable, "%v; a write may still have happened, and it is safe to try again", err)
	case errors.Is(err, store.ErrFull):
		return api.Errorf(api.ReasonStoreFull, "%v; %s", err, rules.FreeSpaceAdvice)
	case errors.Is(err, store.ErrTooLarge):
		return api.OverLimit("items", "make a transaction that is too large for etcd; send fewer or smaller ones")
	}
	h.log.Error("a call failed unexpectedly", "error", err)
	return api.Errorf(api.ReasonInternal, "the server failed: %v; see its log", err)
}
