package server

import (
	"context"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// hangUpAfter outlasts the calls that began while the replica was ready, so that they get their answers.
	hangUpAfter = 8 * time.Second
	// hangUpMinAge is how long a new connection is left alone, so that its first calls are told why they fail.
	hangUpMinAge   = 2 * time.Second
	hangUpInterval = 500 * time.Millisecond
)

// hangUpListener closes its connections while the replica stays not ready. A gRPC client keeps
// its connection whatever the answers are, and a Service only routes new ones. So without this,
// a client with one address would stay here while a healthy replica stands behind the same address.
type hangUpListener struct {
	net.Listener
	ready func() bool

	mu    sync.Mutex
	conns []acceptedConn
}

type acceptedConn struct {
	*net.TCPConn
	at time.Time
}

func (l *hangUpListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	// The connection is not wrapped, because gRPC tunes it only if it is a *net.TCPConn.
	if tcp, ok := conn.(*net.TCPConn); ok {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.conns = append(l.conns, acceptedConn{TCPConn: tcp, at: time.Now()})
	}
	return conn, err
}

// run follows readiness until ctx ends.
func (l *hangUpListener) run(ctx context.Context) error {
	lastReady := time.Now()
	for pause(ctx, hangUpInterval) {
		if l.ready() {
			lastReady = time.Now()
		}
		l.sweep(time.Since(lastReady) > hangUpAfter)
	}
	return nil
}

// sweep forgets the connections that are closed, after it has hung up on the older ones if asked to.
func (l *hangUpListener) sweep(hangUp bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns = slices.DeleteFunc(l.conns, func(conn acceptedConn) bool {
		if hangUp && time.Since(conn.at) > hangUpMinAge {
			_ = conn.Close() // fails only if closed already
		}
		return isClosedConn(conn)
	})
}

func isClosedConn(conn syscall.Conn) bool {
	raw, err := conn.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}
