// Package server runs one replica of Tenure: gRPC and REST in front of etcd,
// which is either embedded or a cluster that several replicas share.
//
// A replica keeps no state of its own, so any replica serves any call.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/reflection"

	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/limit"
	"github.com/tenure-cp/tenure/server/internal/reconcile"
	"github.com/tenure-cp/tenure/server/internal/service"
	"github.com/tenure-cp/tenure/server/internal/telemetry"
	"github.com/tenure-cp/tenure/store"
)

// Server is one replica. It runs once.
type Server struct {
	cfg      Config
	security security
	started  atomic.Bool

	ready              chan struct{}
	grpcAddr, httpAddr string // set before ready is closed

	done chan struct{}
	err  error // set before done is closed
}

// New checks cfg and the files that it names, and starts nothing.
func New(cfg Config) (*Server, error) {
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	security, err := newSecurity(cfg)
	if err != nil {
		return nil, err
	}
	return &Server{cfg: cfg, security: security, ready: make(chan struct{}), done: make(chan struct{})}, nil
}

// Run serves until ctx ends, and then returns nil, or until the server fails.
// On the way out it ends watches and waits, gives other calls two seconds to
// finish, and frees its ports and its data directory.
func (s *Server) Run(ctx context.Context) error {
	if s.started.Swap(true) {
		return errors.New("this server has been run already; make another with New")
	}
	defer close(s.done)
	err := s.run(ctx)
	if ctx.Err() == nil || !errors.Is(err, ctx.Err()) {
		s.err = err
	}
	return s.err
}

// WaitReady blocks until the server has become ready for calls. It fails if [Server.Run] has returned.
func (s *Server) WaitReady(ctx context.Context) error {
	select {
	case <-s.ready:
	case <-s.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	switch {
	case !isClosed(s.done):
		return nil
	case s.err != nil:
		return s.err
	default:
		return errors.New("the server has stopped")
	}
}

// GRPCAddr returns the address that gRPC is served on, or "" before the server is ready.
func (s *Server) GRPCAddr() string {
	if !isClosed(s.ready) {
		return ""
	}
	return s.grpcAddr
}

// HTTPAddr returns the address that REST is served on, or "" before the server is ready.
func (s *Server) HTTPAddr() string {
	if !isClosed(s.ready) {
		return ""
	}
	return s.httpAddr
}

func (s *Server) run(ctx context.Context) error {
	// The ports come first, so that a busy one is found before any data is touched.
	grpcListener, err := listen(ctx, grpcFlag, s.cfg.GRPCListen)
	if err != nil {
		return err
	}
	defer grpcListener.Close()
	httpListener, err := listen(ctx, httpFlag, s.cfg.HTTPListen)
	if err != nil {
		return err
	}
	defer httpListener.Close()
	s.grpcAddr, s.httpAddr = grpcListener.Addr().String(), httpListener.Addr().String()

	etcd, err := s.awaitEtcd(ctx, grpcListener, httpListener)
	if err != nil {
		return err
	}
	defer etcd.close()
	st, err := store.Open(ctx, store.Config{
		Client: etcd.client, Prefix: s.cfg.EtcdPrefix, Logger: s.cfg.Logger,
		Sole: s.cfg.isSole(), KeepFormat: s.cfg.KeepFormat,
	})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(part(ctx, "etcd", etcd.run))
	group.Go(func() error {
		return s.serve(ctx, st, reserveDescriptors(grpcListener, s.cfg.Logger), reserveDescriptors(httpListener, s.cfg.Logger))
	})
	return group.Wait()
}

// serve runs the parts until ctx ends or one of them fails.
func (s *Server) serve(ctx context.Context, st *store.Store, grpcListener, httpListener net.Listener) error {
	logger := s.cfg.Logger
	tracing, stopTraces, err := telemetry.StartTraces(ctx, s.cfg.OTLPEndpoint, logger)
	if err != nil {
		return err
	}
	defer stopTraces()
	metrics := telemetry.NewMetrics()
	group, ctx := errgroup.WithContext(ctx)
	ready := func() bool { return ctx.Err() == nil && st.Ready() }

	eng := engine.New(engine.Config{
		Store: st, Logger: logger, Quotas: engine.Quotas{Claims: s.cfg.MaxClaimsPerAgent, Members: s.cfg.MaxMembersPerAgent},
		Observer: engine.Observer{DrainTimedOut: metrics.DrainTimedOut, Conflict: metrics.Conflict, Preempted: s.security.gate.LogPreemption},
	})
	reconciler := reconcile.New(reconcile.Config{
		Store: st, Engine: eng, Logger: logger, HistoryRetention: s.cfg.HistoryRetention,
		Compaction: s.cfg.Compaction, Sole: s.cfg.isSole(), Node: s.cfg.isNode(),
	})
	limiter := limit.New(s.cfg.Limits.config(metrics.Refused, eng.Stored))
	metrics.Follow(st, limiter)
	options := slices.Concat(tracing, deliveryOptions(limiter), metrics.ServerOptions(), s.security.authenticationOptions(), limitOptions(limiter), s.security.gate.Authorize(eng))
	rpc := newGRPCServer(logger, append(options, service.Warnings(eng))...)
	service.Register(rpc, eng, logger)
	health := registerHealth(rpc, ready)
	reflection.Register(rpc)
	hangUp := &hangUpListener{Listener: grpcListener, ready: ready}
	front := frontend{
		rpc: rpc, grpcListener: hangUp, httpListener: httpListener, ready: ready, limiter: limiter, security: s.security, logger: logger,
		metrics: metrics.Handler(), profiles: s.cfg.profiles(),
	}

	// The store and the audit log outlive the rest, so that calls in flight can still commit.
	storeCtx, stopStore := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(part(storeCtx, "store", st.Run))
	group.Go(func() error { s.security.audit.Run(storeCtx); return nil })
	group.Go(part(ctx, "engine", eng.Run))
	group.Go(part(ctx, "reconciler", reconciler.Run))
	group.Go(part(ctx, "reloader", s.security.run))
	group.Go(part(ctx, "health", health.run))
	group.Go(part(ctx, "listener", hangUp.run))
	group.Go(func() error {
		defer stopStore()
		return front.run(ctx)
	})

	if st.WaitReady(ctx) == nil {
		health.update()
		logger.Info("serving", "grpc", s.grpcAddr, "http", s.httpAddr)
		if s.cfg.onlyLoopback() {
			logger.Info("listening on loopback only, which nothing outside this machine or container can reach; " +
				"to open it, give --grpc-listen :7420 --http-listen :7421, with --tls-cert, --tls-key and --auth-config, or else with --insecure")
		}
		close(s.ready)
	}
	<-ctx.Done()
	logger.Info("stopping")
	return group.Wait()
}

// part runs something that should last as long as ctx, so that any earlier return is a failure.
func part(ctx context.Context, name string, run func(context.Context) error) func() error {
	return func() error {
		err := run(ctx)
		switch {
		case ctx.Err() != nil && (err == nil || errors.Is(err, ctx.Err())):
			return nil
		case err == nil:
			return fmt.Errorf("the %s stopped by itself", name)
		default:
			return fmt.Errorf("%s: %w", name, err)
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
