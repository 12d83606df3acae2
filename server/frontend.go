package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/tenure-cp/tenure/server/internal/gateway"
	"github.com/tenure-cp/tenure/server/internal/limit"
)

const (
	shutdownTimeout = 2 * time.Second // for calls in flight at shutdown
	pipeBytes       = 256 << 10
)

// frontend serves gRPC on one port, and REST on another by way of gRPC.
type frontend struct {
	rpc          *grpc.Server
	grpcListener net.Listener
	httpListener net.Listener
	ready        func() bool
	limiter      *limit.Limiter
	security     security
	metrics      http.Handler
	profiles     http.Handler
	logger       *slog.Logger
}

// run serves until ctx ends or a listener fails, and returns once every gRPC handler has.
func (f frontend) run(ctx context.Context) error {
	defer f.rpc.Stop()
	pipe := bufconn.Listen(pipeBytes)
	conn, err := dialPipe(pipe)
	if err != nil {
		return fmt.Errorf("connect the REST gateway: %w", err)
	}
	defer conn.Close()
	rest, err := gateway.New(gateway.Config{
		Conn: conn, Ready: f.ready, Limiter: f.limiter, Gate: f.security.gate, Hosts: f.security.hosts, Logger: f.logger,
		Metrics: f.metrics, Profiles: f.profiles,
	})
	if err != nil {
		return err
	}

	abort, abortNow := context.WithCancel(context.WithoutCancel(ctx))
	defer abortNow()
	group, ctx := errgroup.WithContext(ctx)
	grpcListener := handshakeListener{f.limiter.Listener(f.grpcListener), abort}
	group.Go(func() error { return served("gRPC", f.rpc.Serve(grpcListener)) })
	group.Go(func() error { return served("the REST gateway", f.rpc.Serve(pipe)) })
	group.Go(func() error { return served("HTTP", rest.Serve(f.security.secureHTTP(f.httpListener))) })
	<-ctx.Done()

	// Calls in flight get shutdownTimeout to finish, and are then cut off.
	deadline := time.AfterFunc(shutdownTimeout, abortNow)
	defer deadline.Stop()
	var stopping sync.WaitGroup
	stopping.Go(f.rpc.GracefulStop)
	stopping.Go(func() {
		if rest.Shutdown(abort) != nil {
			_ = rest.Close() // its only error is from the listener, which is closed already
		}
	})
	cancelStop := context.AfterFunc(abort, f.rpc.Stop)
	defer cancelStop()
	stopping.Wait()
	return group.Wait()
}

func dialPipe(pipe *bufconn.Listener) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///gateway",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(pipeWindowBytes),
		grpc.WithStaticConnWindowSize(connWindowBytes),
	)
}

// served drops the errors with which Serve says that it was told to stop.
func served(what string, err error) error {
	if err == nil || errors.Is(err, http.ErrServerClosed) || errors.Is(err, grpc.ErrServerStopped) {
		return nil
	}
	return fmt.Errorf("serve %s: %w", what, err)
}
