//go:build simulation

package simulation

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

// address is a server's name.
type address string

func (a address) Network() string { return "memory" }
func (a address) String() string  { return string(a) }

// listener is a port of one run of a server.
type listener struct {
	addr     address
	accepted chan net.Conn
	open     context.Context
	close    context.CancelFunc
	process  context.Context // resets the connections when it ends
}

func newListener(process context.Context, addr address) *listener {
	l := &listener{addr: addr, accepted: make(chan net.Conn), process: process}
	l.open, l.close = context.WithCancel(process)
	return l
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Close() error {
	l.close()
	return nil
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.accepted:
		return c, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

// dial connects a caller over a route. The connection is reset when either process ends.
func (l *listener) dial(ctx, caller context.Context, r *route) (net.Conn, error) {
	out, back := newPipe(&r.out), newPipe(&r.back)
	near, far := newConn(caller, back, out, l.addr), newConn(l.process, out, back, l.addr)
	select {
	case l.accepted <- far:
		return near, nil
	case <-l.open.Done():
	case <-ctx.Done():
	}
	near.close()
	far.close()
	return nil, syscall.ECONNREFUSED
}

// pipe is one direction of a connection. Like TCP it keeps the order, so once it has lost a
// segment it delivers no later one. Its reader is reset as soon as anything gets through again.
type pipe struct {
	link    *link
	written chan struct{}

	mu       sync.Mutex
	segments []segment
	broken   bool
}

type segment struct {
	due  time.Time
	data []byte
	err  error // in place of data
}

func newPipe(l *link) *pipe { return &pipe{link: l, written: make(chan struct{}, 1)} }

func (p *pipe) push(s segment) {
	due, ok := p.link.send()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !ok {
		p.broken = true
		return
	}
	if p.broken {
		s = segment{err: syscall.ECONNRESET}
	}
	s.due = due
	p.segments = append(p.segments, s)
	select {
	case p.written <- struct{}{}:
	default:
	}
}

// pop waits for the next segment to arrive.
func (p *pipe) pop(ctx context.Context) segment {
	for {
		p.mu.Lock()
		waiting := p.segments
		if len(waiting) > 0 {
			p.segments = waiting[1:]
		}
		p.mu.Unlock()
		if len(waiting) > 0 && p.link.await(ctx, waiting[0].due) {
			return waiting[0]
		}
		select {
		case <-p.written:
		case <-ctx.Done():
			return segment{err: net.ErrClosed}
		}
	}
}

// conn is one end of a connection. A write never blocks, and what was written before a close still arrives.
type conn struct {
	from, to *pipe
	addr     address
	open     context.Context
	close    context.CancelFunc
	unread   segment
}

func newConn(process context.Context, from, to *pipe, addr address) *conn {
	c := &conn{from: from, to: to, addr: addr}
	c.open, c.close = context.WithCancel(process)
	context.AfterFunc(c.open, func() { to.push(segment{err: io.EOF}) })
	return c
}

func (c *conn) Read(into []byte) (int, error) {
	if len(c.unread.data) == 0 && c.unread.err == nil {
		c.unread = c.from.pop(c.open)
	}
	n := copy(into, c.unread.data)
	c.unread.data = c.unread.data[n:]
	return n, c.unread.err
}

func (c *conn) Write(data []byte) (int, error) {
	if c.open.Err() != nil {
		return 0, net.ErrClosed
	}
	c.to.push(segment{data: bytes.Clone(data)})
	return len(data), nil
}

func (c *conn) Close() error {
	c.close()
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return c.addr }
func (c *conn) RemoteAddr() net.Addr { return c.addr }

// gRPC has timers of its own for all that it sets deadlines for.
func (c *conn) SetDeadline(time.Time) error      { return nil }
func (c *conn) SetReadDeadline(time.Time) error  { return nil }
func (c *conn) SetWriteDeadline(time.Time) error { return nil }
