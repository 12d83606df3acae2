package mirror

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/wait"
)

const probeInterval = time.Second

// Sync returns a snapshot that has every write committed before the call. It asks
// etcd for its revision, and then waits for the mirror to reach it.
func (m *Mirror[S, C]) Sync(ctx context.Context) (*S, error) { return m.SyncWithin(ctx, 0) }

// SyncWithin is [Mirror.Sync], but lets its question wait for up to delay, so that more callers share it.
func (m *Mirror[S, C]) SyncWithin(ctx context.Context, delay time.Duration) (*S, error) {
	revision, err := m.barrier.revision(ctx, delay)
	if err != nil {
		return nil, err
	}
	return m.Await(ctx, revision)
}

func (m *Mirror[S, C]) askRevision(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, etcd.SmallCallTimeout)
	defer cancel()
	// The state is read first, because the mirror may rightly pass etcd's answer while that is on its way.
	before := m.state.Load()
	position, err := m.keyspace.Position(ctx)
	if err != nil {
		return 0, err
	}
	m.etcdTerm.Store(position.Term)
	if before.snapshot != nil && position.Revision < before.revision {
		m.DropWatch(ErrRewound)
		return 0, fmt.Errorf("%w: %w", etcd.ErrUnavailable, ErrRewound)
	}
	return position.Revision, nil
}

// probe syncs now and then. etcd's client hides a broken connection from a
// watch, so this is how an idle replica learns that it is cut off.
func (m *Mirror[S, C]) probe(ctx context.Context) {
	for wait.Sleep(ctx, probeInterval) {
		if m.Latest() == nil {
			continue
		}
		try, cancel := context.WithTimeout(ctx, etcd.SmallCallTimeout)
		if _, err := m.Sync(try); err != nil {
			m.DropWatch(err)
		}
		cancel()
	}
}

// barrier lets concurrent callers share one question to etcd about its revision.
//
// A caller must not take the answer to a question that is under way. etcd may have answered it
// already, and committed a write after that but before the call, which the caller would then miss.
// So callers always join the next round, which begins once the present one has ended.
type barrier struct {
	wanted chan struct{} // somebody has joined the next round

	mu   sync.Mutex
	next *round
}

type round struct {
	start    *time.Timer // set by the first caller that can wait
	done     chan struct{}
	revision int64
	err      error
}

func newBarrier() *barrier {
	return &barrier{wanted: make(chan struct{}, 1), next: &round{done: make(chan struct{})}}
}

// revision returns one that etcd was at after the call began.
func (b *barrier) revision(ctx context.Context, delay time.Duration) (int64, error) {
	b.mu.Lock()
	r := b.next
	if delay == 0 {
		wait.Wake(b.wanted)
	} else if r.start == nil {
		r.start = time.AfterFunc(delay, func() { wait.Wake(b.wanted) })
	}
	b.mu.Unlock()
	select {
	case <-ctx.Done():
		return 0, etcd.Classify(ctx.Err())
	case <-r.done:
		return r.revision, r.err
	}
}

func (b *barrier) run(ctx context.Context, ask func(context.Context) (int64, error)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.wanted:
		}
		b.mu.Lock()
		r := b.next
		b.next = &round{done: make(chan struct{})}
		b.mu.Unlock()
		if r.start != nil {
			r.start.Stop()
		}
		r.revision, r.err = ask(ctx)
		close(r.done)
	}
}
