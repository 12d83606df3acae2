package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// awaitEtcd opens etcd, which for a node lasts until its cluster has a quorum.
func (s *Server) awaitEtcd(ctx context.Context, grpcListener, httpListener net.Listener) (openedEtcd, error) {
	if s.cfg.isNode() {
		stop := s.answerWhileStarting(grpcListener, httpListener)
		defer stop()
	}
	return openEtcd(ctx, s.cfg)
}

// answerWhileStarting serves both ports until stop is called, and leaves them open. A node can wait
// for its peers for a long time. Meanwhile it must pass for alive, and its callers must try another.
func (s *Server) answerWhileStarting(grpcListener, httpListener net.Listener) (stop func()) {
	web := &http.Server{
		Handler: http.HandlerFunc(serveStarting), ReadHeaderTimeout: handshakeTimeout,
		ErrorLog: slog.NewLogLogger(s.cfg.Logger.Handler(), slog.LevelDebug),
	}
	rpcPort, webPort := borrow(grpcListener), borrow(httpListener)
	var serving sync.WaitGroup
	serving.Go(func() { _ = web.Serve(s.security.secureHTTP(webPort)) })
	serving.Go(func() {
		for {
			conn, err := rpcPort.Accept()
			if err != nil {
				return
			}
			_ = conn.Close()
		}
	})
	return func() {
		// These fail only on a port that is closed, which the next to serve it reports.
		_, _ = web.Close(), rpcPort.Close()
		serving.Wait()
		_, _ = rpcPort.SetDeadline(time.Time{}), webPort.SetDeadline(time.Time{})
	}
}

func serveStarting(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/healthz" {
		http.Error(w, "this node is waiting for its cluster; its log says why", http.StatusServiceUnavailable)
	}
}

// borrowedListener is one whose Close only interrupts Accept.
type borrowedListener struct{ *net.TCPListener }

func borrow(listener net.Listener) borrowedListener {
	return borrowedListener{listener.(*net.TCPListener)}
}

func (l borrowedListener) Close() error { return l.SetDeadline(time.Unix(1, 0)) }
