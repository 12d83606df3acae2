package servertest

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"
)

// Proxy is a TCP proxy on loopback that puts network faults between a client and a server.
//
// Dropped traffic behaves as it does on a real network: neither end is told, and TCP delivers
// it after [Proxy.Heal] unless [Proxy.Cut] has broken the connection first.
type Proxy struct {
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	targets []string // the first gets the next connection
	faults  faults
	changed chan struct{}   // closed and replaced when faults change
	open    context.Context // ends when the present connections are cut
	cut     context.CancelFunc
	busy    time.Time // until when the throttled link is taken
}

type faults struct {
	dropRequests, dropReplies bool
	delay                     time.Duration
	bytesPerSecond            int // 0 for no limit
}

// NewProxy starts a proxy to addr, and stops it when the test ends.
func NewProxy(t testing.TB, addr string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("start a proxy to %s: %v", addr, err)
	}
	p := &Proxy{listener: listener, targets: []string{addr}, changed: make(chan struct{})}
	p.open, p.cut = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	t.Cleanup(func() {
		_ = listener.Close()
		p.mu.Lock()
		p.cut()
		p.mu.Unlock()
		p.running.Wait()
	})
	return p
}

// Addr returns the address for clients to use.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Route hands each new connection to the next of the addresses in turn, as a Kubernetes
// Service does. Connections that are open stay where they are.
func (p *Proxy) Route(first string, others ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.targets = append([]string{first}, others...)
}

// Drop silently stops all traffic, on new connections too.
func (p *Proxy) Drop() { p.change(func(f *faults) { f.dropRequests, f.dropReplies = true, true }) }

// DropRequests silently stops what clients send.
func (p *Proxy) DropRequests() { p.change(func(f *faults) { f.dropRequests = true }) }

// DropReplies silently stops what the server sends.
func (p *Proxy) DropReplies() { p.change(func(f *faults) { f.dropReplies = true }) }

// Delay delays traffic by d in each direction.
func (p *Proxy) Delay(d time.Duration) { p.change(func(f *faults) { f.delay = d }) }

// Throttle makes all connections share a link of this speed.
func (p *Proxy) Throttle(bytesPerSecond int) {
	p.change(func(f *faults) { f.bytesPerSecond = bytesPerSecond })
}

// Heal ends all drops, delays and throttling.
func (p *Proxy) Heal() { p.change(func(f *faults) { *f = faults{} }) }

// Cut breaks the connections that are open, and loses what they have not delivered. New ones are accepted.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.open, p.cut = context.WithCancel(context.Background())
}

func (p *Proxy) change(edit func(*faults)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(&p.faults)
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		open := p.open
		target := p.targets[0]
		p.targets = append(p.targets[1:], target)
		p.mu.Unlock()
		p.running.Go(func() { p.serve(open, client, target) })
	}
}

func (p *Proxy) serve(ctx context.Context, client net.Conn, target string) {
	defer func() { _ = client.Close() }()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	p.running.Go(func() {
		defer hangUp()
		p.forward(ctx, client, server, func(f faults) bool { return f.dropRequests })
	})
	p.running.Go(func() {
		defer hangUp()
		p.forward(ctx, server, client, func(f faults) bool { return f.dropReplies })
	})
	<-ctx.Done()
}

// chunk is what one read returned. The end of a stream is a chunk too, since a drop hides that as well.
type chunk struct {
	data []byte
	read time.Time
	last bool
}

func (p *Proxy) forward(ctx context.Context, from, to net.Conn, dropped func(faults) bool) {
	// Reading ahead keeps the delays of successive chunks from adding up.
	chunks := make(chan chunk, 256)
	p.running.Go(func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for last := false; !last; {
			n, err := from.Read(buffer)
			last = err != nil
			select {
			case chunks <- chunk{data: append([]byte(nil), buffer[:n]...), read: time.Now(), last: last}:
			case <-ctx.Done():
				return
			}
		}
	})
	for c := range chunks {
		if !p.admit(ctx, c, dropped) || !p.transmit(ctx, len(c.data)) {
			return
		}
		if _, err := to.Write(c.data); err != nil || c.last {
			return
		}
	}
}

// admit waits until a chunk may pass, and reports false if its connection ended first.
func (p *Proxy) admit(ctx context.Context, c chunk, dropped func(faults) bool) bool {
	for {
		p.mu.Lock()
		f, changed := p.faults, p.changed
		p.mu.Unlock()
		if ctx.Err() != nil {
			return false
		}
		var due <-chan time.Time
		if !dropped(f) {
			left := f.delay - time.Since(c.read)
			if left <= 0 {
				return true
			}
			due = time.After(left)
		}
		select {
		case <-due:
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// transmit waits for as long as a throttled link takes to carry some bytes, and reports false if their connection ended first.
func (p *Proxy) transmit(ctx context.Context, bytes int) bool {
	// A timer that fires a little late does not leave the link idle.
	const slack = 10 * time.Millisecond
	p.mu.Lock()
	speed := p.faults.bytesPerSecond
	if speed <= 0 {
		p.mu.Unlock()
		return true
	}
	if time.Since(p.busy) > slack {
		p.busy = time.Now()
	}
	p.busy = p.busy.Add(time.Duration(bytes) * time.Second / time.Duration(speed))
	left := time.Until(p.busy)
	p.mu.Unlock()
	select {
	case <-time.After(left):
		return true
	case <-ctx.Done():
		return false
	}
}
