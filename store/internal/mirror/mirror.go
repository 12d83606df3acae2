// Package mirror keeps a copy of the store in memory, and publishes it as immutable snapshots.
//
// It loads the store once, and then follows it with one watch. Each snapshot is the whole store
// at one revision, which may lag behind etcd's. While the mirror cannot show that it is in touch
// with etcd, it is not ready and has no snapshot, so nobody reads a copy that has stopped moving.
//
// A [Model] says what snapshots and changes are made of. The mirror knows only keys and revisions.
package mirror

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/wait"
)

// Model makes snapshots of type S and changes of type C.
type Model[S, C any] interface {
	// NewDraft returns an empty store.
	NewDraft() Draft[S, C]
	// Describe returns a change's revision and size. The size is 0 for one that [Mirror.Replay] leaves out.
	Describe(change *C) (revision int64, bytes int)
	// FromHistory makes a change of a past event, which comes with the value that it replaced.
	FromHistory(key string, event *clientv3.Event) (C, error)
}

// Draft is the one copy of the store that changes. Only one goroutine uses it.
type Draft[S, C any] interface {
	// Apply takes in a key's new value. A deleted key has version 0.
	Apply(key string, kv *mvccpb.KeyValue) (C, error)
	// Epoch returns the store's epoch.
	Epoch() uint64
	// Loaded is called once, when the draft has become the whole store at a revision.
	Loaded(revision int64)
	// Freeze returns the draft as a snapshot, which later changes do not affect.
	Freeze(revision int64) *S
}

// Mirror is one replica's copy of the store.
type Mirror[S, C any] struct {
	keyspace etcd.Keyspace
	model    Model[S, C]
	log      *slog.Logger

	state     atomic.Pointer[state[S]]
	barrier   *barrier
	recent    backlog[S, C]
	extending chan struct{} // has an item while a replay adds to the start of the backlog

	etcdRevision atomic.Int64  // one that etcd is known to have reached
	etcdTerm     atomic.Uint64 // from the barrier's latest answer
	askProgress  chan struct{} // somebody waits for a revision that may bring no event
	dropWatch    chan error    // a reason to give up the present watch

	mu          sync.Mutex // orders subscriptions with updates
	subscribers map[*func(*S, []C)]struct{}
}

type state[S any] struct {
	snapshot *S // nil while the mirror is not ready
	revision int64
	replaced chan struct{} // closed when there is a newer state
}

// New returns a mirror that is not ready until it runs.
func New[S, C any](keyspace etcd.Keyspace, model Model[S, C], log *slog.Logger) *Mirror[S, C] {
	m := &Mirror[S, C]{
		keyspace:    keyspace,
		model:       model,
		log:         log,
		barrier:     newBarrier(),
		recent:      backlog[S, C]{model: model},
		extending:   make(chan struct{}, 1),
		askProgress: make(chan struct{}, 1),
		dropWatch:   make(chan error, 1),
		subscribers: map[*func(*S, []C)]struct{}{},
	}
	m.state.Store(&state[S]{replaced: make(chan struct{})})
	return m
}

// Run follows etcd until ctx ends. It fails only if a newer release takes the store over.
func (m *Mirror[S, C]) Run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return m.keepFollowing(ctx) })
	g.Go(func() error { m.barrier.run(ctx, m.askRevision); return nil })
	g.Go(func() error { m.probe(ctx); return nil })
	return g.Wait()
}

// Latest returns the newest snapshot, or nil if the mirror is not ready.
func (m *Mirror[S, C]) Latest() *S { return m.state.Load().snapshot }

// EtcdRevision returns a recent revision that etcd is known to have reached.
func (m *Mirror[S, C]) EtcdRevision() int64 { return m.etcdRevision.Load() }

// EtcdTerm returns etcd's Raft term, as of the latest [Mirror.Sync] or later.
func (m *Mirror[S, C]) EtcdTerm() uint64 { return m.etcdTerm.Load() }

// Subscribe has fn called with the present snapshot, and then with each new one and the changes
// that led to it, until cancel is called. The snapshot is nil when the mirror is not ready.
func (m *Mirror[S, C]) Subscribe(fn func(*S, []C)) (cancel func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subscribers[&fn] = struct{}{}
	fn(m.Latest(), nil)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.subscribers, &fn)
	}
}

// publish makes snapshot the current one, or the mirror not ready if it is nil.
// Subscribers hear first, so whoever sees a snapshot knows that they have too.
func (m *Mirror[S, C]) publish(snapshot *S, revision int64, changes []C) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for fn := range m.subscribers {
		(*fn)(snapshot, changes)
	}
	previous := m.state.Swap(&state[S]{snapshot: snapshot, revision: revision, replaced: make(chan struct{})})
	close(previous.replaced)
}

// Await returns the first snapshot that has reached revision.
//
// A watch hears only of writes to the store's own keys. On a shared etcd the revision may be that
// of somebody else's write, and then the watch gets there only if etcd is asked for its progress.
// Usually the event is on its way already, so Await gives it a millisecond before it asks.
func (m *Mirror[S, C]) Await(ctx context.Context, revision int64) (*S, error) {
	return m.AwaitAskingAfter(ctx, revision, time.Millisecond)
}

// AwaitAskingAfter is [Mirror.Await] with another delay before it first asks etcd for its progress.
func (m *Mirror[S, C]) AwaitAskingAfter(ctx context.Context, revision int64, delay time.Duration) (*S, error) {
	var ask <-chan time.Time
	for {
		current := m.state.Load()
		ready := current.snapshot != nil
		if ready && current.revision >= revision {
			return current.snapshot, nil
		}
		if ready && ask == nil {
			ask = time.After(delay)
			delay = etcd.RetryPause
		}
		select {
		case <-current.replaced:
		case <-ask:
			if revision > m.etcdRevision.Load() {
				m.etcdRevision.Store(revision)
			}
			wait.Wake(m.askProgress)
			ask = nil
		case <-ctx.Done():
			return nil, etcd.Classify(ctx.Err())
		}
	}
}
