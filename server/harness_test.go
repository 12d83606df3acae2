package server

import (
	"context"
	"net"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

const freePort = "127.0.0.1:0"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func embeddedConfig(t *testing.T) Config {
	return Config{GRPCListen: freePort, HTTPListen: freePort, DataDir: t.TempDir()}
}

// start returns a ready server, and a function that stops it and waits for a clean end.
func start(t *testing.T, cfg Config) (*Server, func()) {
	t.Helper()
	s, stop := launch(t, cfg)
	if err := s.WaitReady(t.Context()); err != nil {
		t.Fatal(err)
	}
	return s, stop
}

// launch is start without the wait.
func launch(t *testing.T, cfg Config) (*Server, func()) {
	t.Helper()
	s := must(New(cfg))(t)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- s.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			t.Errorf("Run = %v", err)
		}
	})
	t.Cleanup(stop)
	return s, stop
}

func dial(t *testing.T, addr string) *grpc.ClientConn {
	t.Helper()
	conn := must(grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// occupy returns a listener that accepts nothing.
func occupy(t *testing.T) net.Listener {
	t.Helper()
	listener := must(net.Listen("tcp", freePort))(t)
	t.Cleanup(func() { listener.Close() })
	return listener
}
