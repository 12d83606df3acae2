package failover

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

// minLinkAge keeps calls that fail at once from costing the server a handshake each.
const minLinkAge = 250 * time.Millisecond

// Link is one connection to one endpoint. A caller that times a call out keeps
// its link, so that many who notice the same fault cause one move.
type Link struct {
	owner  *Conn
	index  int
	conn   *grpc.ClientConn
	opened time.Time
	calls  atomic.Int64 // under way, not counting streams

	refusedSince atomic.Pointer[time.Time] // when streams began to get STORE_UNAVAILABLE, or nil if one has had a message since
}

// Leave moves on to the next endpoint, or to a new connection if there is only one.
// Calls that still hang on this link fail as Unavailable.
func (l *Link) Leave() {
	l.retire()
	l.closeIfRetired()
}

// retire sends later calls over a new link, and leaves this one open.
func (l *Link) retire() {
	c := l.owner
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() || c.Link() != l {
		return
	}
	// New has opened every endpoint with these options, so this does not fail.
	if next, err := c.open((l.index + 1) % c.Len()); err == nil {
		c.current.Store(next)
		c.retired[l] = struct{}{}
	}
}

func (l *Link) closeIfRetired() {
	c := l.owner
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, retired := c.retired[l]; retired {
		l.close()
	}
}

// close needs the owner's lock.
func (l *Link) close() {
	delete(l.owner.retired, l)
	_ = l.conn.Close() // fails only if closed already
}

// redial gives a lone address the chance to lead to another server. It may well lead to the same
// one, so the calls that are under way may finish. Streams end with the last of them.
func (l *Link) redial() {
	// gRPC itself replaces a connection that has broken.
	if l.conn.GetState() != connectivity.Ready || time.Since(l.opened) < minLinkAge {
		return
	}
	l.retire()
	if l.calls.Load() == 0 {
		l.closeIfRetired()
	}
}

// Invoke makes one call.
func (l *Link) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	l.calls.Add(1)
	err := l.conn.Invoke(ctx, method, request, reply, options...)
	if l.calls.Add(-1) == 0 && l.owner.Link() != l {
		l.closeIfRetired()
	}
	return l.handleError(ctx, err)
}

// NewStream opens one stream.
func (l *Link) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	opened, err := l.conn.NewStream(ctx, desc, method, options...)
	if err != nil {
		return nil, l.handleError(ctx, err)
	}
	return &stream{ClientStream: opened, link: l, ctx: ctx}, nil
}

// handleError leaves an endpoint that is unavailable, and names the true cause of a call that Leave or Close cut short.
func (l *Link) handleError(ctx context.Context, err error) error {
	code := status.Code(err)
	switch {
	case code != codes.Unavailable && code != codes.Canceled, ctx.Err() != nil:
	case l.owner.closed.Load():
		return ErrClosed
	case code == codes.Canceled && l.owner.Link() != l:
		return status.Errorf(codes.Unavailable, "%s stopped answering", l.owner.endpoints[l.index])
	case code == codes.Unavailable && l.owner.Len() > 1:
		l.Leave()
	case code == codes.Unavailable:
		l.redial()
	}
	return err
}
