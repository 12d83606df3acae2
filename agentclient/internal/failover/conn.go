// Package failover keeps a connection to one of several equal servers, and moves to
// the next when that one fails. Unlike gRPC's own balancers, it can leave a server
// whose connection looks healthy and answers nothing. A lone address may have several
// servers behind it, so there it moves by dialling again.
package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// ErrClosed is the error of every call after [Conn.Close].
var ErrClosed = errors.New("the client is closed; create another")

// Conn is a [grpc.ClientConnInterface] over several endpoints. It repeats only the
// calls that were never sent, so it is safe for any RPC.
type Conn struct {
	endpoints []string
	options   []grpc.DialOption
	current   atomic.Pointer[Link]
	closed    atomic.Bool

	mu      sync.Mutex         // orders moves and Close
	retired map[*Link]struct{} // no longer in use, but open until their calls have ended
}

// New checks the endpoints, of which there must be at least one, and connects on first use.
func New(endpoints []string, options []grpc.DialOption) (*Conn, error) {
	c := &Conn{endpoints: endpoints, options: options, retired: map[*Link]struct{}{}}
	for i := range slices.Backward(endpoints) { // so that the first is the one left open
		link, err := c.open(i)
		if previous := c.current.Swap(link); previous != nil {
			err = errors.Join(err, previous.conn.Close())
		}
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Conn) open(index int) (*Link, error) {
	conn, err := grpc.NewClient(c.endpoints[index], c.options...)
	if err != nil {
		return nil, fmt.Errorf("endpoint %q: %w", c.endpoints[index], err)
	}
	return &Link{owner: c, index: index, conn: conn, opened: time.Now()}, nil
}

// Len returns the number of endpoints.
func (c *Conn) Len() int { return len(c.endpoints) }

// Link returns the connection that is in use.
func (c *Conn) Link() *Link { return c.current.Load() }

// Close ends the connection and the calls on it.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Swap(true) {
		return nil
	}
	for link := range c.retired {
		link.close()
	}
	return c.Link().conn.Close()
}

// Invoke makes a call on the first endpoint that can be reached.
func (c *Conn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	var reached peer.Peer
	options = append(slices.Clip(options), grpc.Peer(&reached))
	for tries := 1; ; tries++ {
		err := c.Link().Invoke(ctx, method, request, reply, options...)
		if status.Code(err) != codes.Unavailable || reached.Addr != nil || tries == c.Len() {
			return err
		}
	}
}

// NewStream opens a stream on the first endpoint that can be reached.
func (c *Conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	for tries := 1; ; tries++ {
		stream, err := c.Link().NewStream(ctx, desc, method, options...)
		if status.Code(err) != codes.Unavailable || tries == c.Len() {
			return stream, err
		}
	}
}
