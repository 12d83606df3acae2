// Package gateway serves Tenure's gRPC API as REST, and the dashboard beside it.
//
// Every call goes on over a real gRPC connection, so the server's interceptors
// apply to it. Nothing in a request is ignored: a field, value or parameter that
// is not understood is refused by name. Every error is a google.rpc.Status with
// an ErrorInfo.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/auth"
	"github.com/tenure-cp/tenure/server/internal/limit"
	"github.com/tenure-cp/tenure/server/internal/telemetry"
)

const (
	headerTimeout  = 10 * time.Second
	requestTimeout = time.Minute // to read a request; its answer may take longer
	messageTimeout = time.Minute // to write one reply, or one message of a stream
	idleTimeout    = 2 * time.Minute
)

// Config holds what the gateway needs. Every field but Hosts, Metrics and Profiles is required.
type Config struct {
	Conn    grpc.ClientConnInterface // leads to the server's own gRPC services
	Ready   func() bool              // answers /readyz
	Limiter *limit.Limiter
	Gate    *auth.Gate
	// Metrics serves /metrics, and Profiles all below /debug/pprof/.
	Metrics, Profiles http.Handler
	// Hosts are the names that a server without authentication answers to, besides
	// localhost and IP addresses. A leading * stands for any text.
	Hosts  []string
	Logger *slog.Logger
}

// New returns an HTTP server that has not been started.
func New(cfg Config) (*http.Server, error) {
	methods, err := newMethodFinder(cfg)
	if err != nil {
		return nil, err
	}
	noHeaders := func(string) (string, bool) { return "", false }
	mux, err := newMux(cfg,
		runtime.WithMiddlewares(requireReader(cfg.Gate), limits{cfg.Limiter}.admit, trackReader(cfg.Limiter), captureInput),
		runtime.WithMarshalerOption(runtime.MIMEWildcard, replies),
		runtime.WithErrorHandler(limits{cfg.Limiter}.handleError),
		runtime.WithStreamErrorHandler(handleStreamError),
		runtime.WithRoutingErrorHandler(methods.handleRoutingError),
		runtime.WithForwardResponseOption(setWriteDeadline),
		runtime.WithForwardResponseOption(writeLarge),
		runtime.WithWriteContentLength(),
		// A caller must not be able to write metadata that the server takes for the gateway's.
		runtime.WithIncomingHeaderMatcher(noHeaders),
		runtime.WithMetadata(auth.Forward),
		runtime.WithMetadata(telemetry.ForwardTrace),
		runtime.WithOutgoingHeaderMatcher(onlyWarnings),
	)
	if err != nil {
		return nil, err
	}
	routes, err := withDashboard(guardBrowsers(cfg, mux))
	if err != nil {
		return nil, err
	}
	return &http.Server{
		Handler:           routes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn),
	}, nil
}

// newMux returns a mux with every route.
func newMux(cfg Config, opts ...runtime.ServeMuxOption) (*runtime.ServeMux, error) {
	// curl -d calls its JSON a form, and a form could otherwise turn a POST into another method.
	mux := runtime.NewServeMux(append(opts, runtime.WithDisablePathLengthFallback(), runtime.WithDisableHTTPMethodOverride())...)
	ctx := context.Background()
	conn := newBindingConn(cfg.Conn)
	err := errors.Join(
		tenurev1.RegisterMemberServiceHandlerClient(ctx, mux, tenurev1.NewMemberServiceClient(conn)),
		tenurev1.RegisterAgentServiceHandlerClient(ctx, mux, tenurev1.NewAgentServiceClient(conn)),
		tenurev1.RegisterClaimServiceHandlerClient(ctx, mux, tenurev1.NewClaimServiceClient(conn)),
		tenurev1.RegisterPolicyServiceHandlerClient(ctx, mux, tenurev1.NewPolicyServiceClient(conn)),
		tenurev1.RegisterObjectServiceHandlerClient(ctx, mux, tenurev1.NewObjectServiceClient(conn)),
		tenurev1.RegisterStoreServiceHandlerClient(ctx, mux, tenurev1.NewStoreServiceClient(conn)),
		registerPages(mux, cfg.Ready),
		registerTelemetry(mux, cfg),
	)
	if err != nil {
		return nil, fmt.Errorf("register REST routes: %w", err)
	}
	return mux, nil
}

// setWriteDeadline keeps a caller that has stopped reading from blocking its handler for ever.
func setWriteDeadline(_ context.Context, w http.ResponseWriter, _ proto.Message) error {
	return http.NewResponseController(w).SetWriteDeadline(time.Now().Add(messageTimeout))
}
