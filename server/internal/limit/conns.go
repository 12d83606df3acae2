package limit

import (
	"net"
	"runtime"
	"sync"
	"weak"
)

// conns finds a gRPC connection by its peer's address. gRPC has no way to drop what it has queued
// for one stream, so a late reader is cut off by closing its connection.
//
// The connections are not wrapped, because gRPC tunes only a *net.TCPConn. So nothing says
// when one has closed, and it is forgotten once it has been garbage collected.
type conns struct {
	byAddr sync.Map // from the very net.Addr that a connection returns, to a weak pointer to it
}

// Listener returns a listener whose gRPC callers can be cut off when they stop reading.
func (l *Limiter) Listener(inner net.Listener) net.Listener { return listener{inner, &l.conns} }

type listener struct {
	net.Listener
	conns *conns
}

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		addr := tcp.RemoteAddr()
		l.conns.byAddr.Store(addr, weak.Make(tcp))
		runtime.AddCleanup(tcp, l.conns.forget, addr)
	}
	return conn, err
}

func (c *conns) forget(addr net.Addr) { c.byAddr.Delete(addr) }

func (c *conns) close(addr net.Addr) {
	found, _ := c.byAddr.Load(addr)
	pointer, _ := found.(weak.Pointer[net.TCPConn])
	if conn := pointer.Value(); conn != nil {
		_ = conn.Close() // fails only if it is closed already
	}
}
