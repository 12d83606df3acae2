// Package servertest runs a real Tenure server, on a real etcd, inside a test.
//
// It listens on free loopback ports, keeps its data in the test's temporary
// directory, writes its warnings to the test's log, and stops when the test ends.
// Under Ginkgo, pass it GinkgoTB(). A TestMain, which has no test, uses [Open].
package servertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/server"
	"github.com/tenure-cp/tenure/store/embedded"
)

const (
	freePort     = "127.0.0.1:0"
	startTimeout = time.Minute
)

// Option changes how a server and its replicas run.
type Option struct{ apply func(*server.Config) }

// WithHistoryRetention sets how long a free claim's history is kept.
func WithHistoryRetention(d time.Duration) Option {
	return Option{func(cfg *server.Config) { cfg.HistoryRetention = d }}
}

// Server is a Tenure server that belongs to a test. [Server.Restart] and
// [Server.AddReplica] end the test if they fail, so call them from its goroutine.
type Server struct {
	t   owner
	cfg server.Config // with the ports that were bound

	mu   sync.Mutex
	stop func() // nil while stopped
}

// Start returns a server that is ready for calls.
func Start(t testing.TB, opts ...Option) *Server {
	t.Helper()
	s, err := start(t, t.TempDir(), opts)
	if err != nil {
		t.Fatalf("servertest: %v", err)
	}
	return s
}

// Open is [Start] for a TestMain, such as that of an envtest suite. stop ends the server and its replicas,
// and removes their data. Its warnings go to stderr, and where a test would be ended, it panics.
func Open(opts ...Option) (s *Server, stop func(), err error) {
	dir, err := os.MkdirTemp("", "servertest")
	if err != nil {
		return nil, nil, fmt.Errorf("servertest: %w", err)
	}
	process := &process{}
	process.Cleanup(func() { _ = os.RemoveAll(dir) }) // It is in the temporary folder.
	if s, err = start(process, dir, opts); err != nil {
		process.cleanUp()
		return nil, nil, fmt.Errorf("servertest: %w", err)
	}
	return s, process.cleanUp, nil
}

func start(t owner, dir string, opts []Option) (*Server, error) {
	logger := slog.New(slog.NewTextHandler(logWriter{t}, &slog.HandlerOptions{Level: slog.LevelWarn}))
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	// etcd runs beside the server and not in it, so that replicas outlive the first one.
	etcd, err := embedded.Start(ctx, embedded.Config{Dir: dir, Logger: logger, Listen: freePort, UnsafeNoSync: true})
	if err != nil {
		return nil, err
	}
	t.Cleanup(etcd.Close)

	cfg := server.Config{EtcdEndpoints: []string{etcd.Endpoint()}, Logger: logger}
	for _, opt := range opts {
		opt.apply(&cfg)
	}
	return startReplica(t, cfg)
}

// GRPCAddr returns the host and port of the gRPC API.
func (s *Server) GRPCAddr() string { return s.cfg.GRPCListen }

// HTTPAddr returns the host and port of the REST API.
func (s *Server) HTTPAddr() string { return s.cfg.HTTPListen }

// AddReplica starts another server on the same data, with ports of its own.
func (s *Server) AddReplica() *Server {
	s.t.Helper()
	replica, err := startReplica(s.t, s.cfg)
	if err != nil {
		s.t.Fatalf("servertest: %v", err)
	}
	return replica
}

// Stop shuts the server down, if it is running. Its etcd and its replicas go
// on, so members' leases keep running out.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// Restart stops the server if it is running, and starts it on the same ports and data.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	// While the ports were free, an outgoing connection may have borrowed one.
	deadline := time.Now().Add(startTimeout)
	_, err := s.launch()
	for errors.Is(err, syscall.EADDRINUSE) && time.Now().Before(deadline) {
		time.Sleep(50 * time.Millisecond)
		_, err = s.launch()
	}
	if err != nil {
		s.t.Fatalf("servertest: restart: %v", err)
	}
}

func startReplica(t owner, cfg server.Config) (*Server, error) {
	cfg.GRPCListen, cfg.HTTPListen = freePort, freePort
	s := &Server{t: t, cfg: cfg}
	running, err := s.launch()
	if err != nil {
		return nil, err
	}
	t.Cleanup(s.Stop)
	s.cfg.GRPCListen, s.cfg.HTTPListen = running.GRPCAddr(), running.HTTPAddr()
	return s, nil
}

func (s *Server) launch() (*server.Server, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	running, err := server.New(s.cfg)
	if err != nil {
		return nil, err
	}
	// The test's own context ends before its cleanups, which may still need the server.
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- running.Run(ctx) }()

	waitCtx, stopWaiting := context.WithTimeout(ctx, startTimeout)
	defer stopWaiting()
	if err := running.WaitReady(waitCtx); err != nil {
		cancel()
		runErr := <-result
		return nil, cmp.Or(runErr, err)
	}
	s.stop = func() {
		cancel()
		if err := <-result; err != nil {
			s.t.Errorf("servertest: the server failed: %v", err)
		}
	}
	return running, nil
}
