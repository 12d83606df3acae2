package agentclient

import (
	"context"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// storeFormat keeps new fields from a server that does not know them. That would drop them without a word, and so
// take an aspect for its object. No such server serves a store in format 2, and a store's format never goes back.
type storeFormat struct{ raised atomic.Bool }

func (f *storeFormat) note(version int32) {
	if version >= 2 {
		f.raised.Store(true)
	}
}

// require refuses a field, unless its name is empty or the store is in format 2. It asks the server until that is so.
func (f *storeFormat) require(ctx context.Context, conn grpc.ClientConnInterface, field string) error {
	if field == "" || f.raised.Load() {
		return nil
	}
	reply, err := tenurev1.NewStoreServiceClient(conn).GetStatus(ctx, &tenurev1.GetStatusRequest{})
	if err != nil {
		return err
	}
	f.note(reply.GetStatus().GetStore().GetFormat())
	if !f.raised.Load() {
		return api.FormatTooOld(field)
	}
	return nil
}

// intercept checks every call but a batch, which unrelated callers share.
func (f *storeFormat) intercept(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if err := f.require(ctx, conn, newFieldIn(request)); err != nil {
		return err
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

// newFieldIn names a field of a request, or of an item of one, that needs format 2. It returns "" if there is none.
func newFieldIn(request any) string {
	if r, ok := request.(interface{ GetObject() *tenurev1.Object }); ok && r.GetObject().GetAspect() != "" {
		return "object.aspect"
	} else if ok && r.GetObject().GetSlot() != 0 {
		return "object.slot"
	}
	if r, ok := request.(interface{ GetSlots() int32 }); ok && r.GetSlots() != 0 {
		return "slots"
	}
	if r, ok := request.(interface{ GetReserveFor() *durationpb.Duration }); ok && r.GetReserveFor().AsDuration() != 0 {
		return "reserveFor"
	}
	switch r := request.(type) {
	case interface {
		GetShardKey() string
		GetWeight() int32
	}:
		if r.GetShardKey() != "" {
			return "shardKey"
		}
		if r.GetWeight() != 0 {
			return "weight"
		}
	case interface{ GetAspect() string }:
		if r.GetAspect() != "" {
			return "aspect"
		}
	case *tenurev1.ApplyAgentRequest:
		if r.GetAgent().GetRebalanceDelay().AsDuration() != 0 {
			return "agent.rebalanceDelay"
		}
		if r.GetAgent().GetRejoinGrace().AsDuration() != 0 {
			return "agent.rejoinGrace"
		}
		if r.GetAgent().GetSet() != "" {
			return "agent.set"
		}
	case *tenurev1.ApplyPoliciesRequest:
		if slices.ContainsFunc(r.GetPolicies(), func(p *tenurev1.Policy) bool { return p.GetSet() != "" }) {
			return "set"
		}
		if len(r.GetDeletions()) > 0 {
			return "deletions"
		}
	case *tenurev1.ListPoliciesRequest:
		if r.GetSet() != "" {
			return "set"
		}
	}
	return ""
}
