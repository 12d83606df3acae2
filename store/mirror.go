package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Update tells a subscriber what the mirror has taken in.
type Update struct {
	// Snapshot is the store after the changes. It is nil when the mirror has lost
	// touch with etcd, and changes may have been missed by the time it is back.
	Snapshot *Snapshot
	Changes  []Change
}

// mirror follows etcd with one watch, and publishes snapshots.
type mirror struct {
	etcd   keyspace
	log    *slog.Logger
	state  atomic.Pointer[mirrorState]
	recent backlog
	wanted atomic.Int64  // a revision that etcd is known to have reached
	behind chan struct{} // somebody waits for a revision that may bring no event
	doubts chan error    // reasons to give up the current watch

	mu          sync.Mutex // orders subscriptions with updates
	subscribers map[*func(Update)]struct{}
}

type mirrorState struct {
	snapshot   *Snapshot
	ready      bool
	superseded chan struct{}
}

var errRewound = errors.New("etcd's revision has gone back, so it was restored from a snapshot and tokens could repeat; " +
	"run \"tenure restore --new-epoch\"")

func newMirror(etcd keyspace, log *slog.Logger) *mirror {
	m := &mirror{
		etcd: etcd, log: log,
		behind: make(chan struct{}, 1), doubts: make(chan error, 1),
		subscribers: map[*func(Update)]struct{}{},
	}
	m.state.Store(&mirrorState{superseded: make(chan struct{})})
	return m
}

func (m *mirror) run(ctx context.Context) error {
	var (
		d        *draft // nil when it must be loaded again
		poisoned uint64 // the epoch that was rewound, if any
		logged   string
	)
	for {
		var err error
		if d == nil {
			d, err = m.load(ctx, poisoned)
		}
		if err == nil {
			err = m.follow(ctx, d)
		}
		if m.state.Load().ready {
			logged = ""
			m.publish(nil, nil)
		}
		if _, newer := errors.AsType[*formatError](err); newer {
			return err
		}
		if ctx.Err() != nil {
			return nil
		}
		if err.Error() != logged {
			logged = err.Error()
			m.log.Warn("not ready: lost touch with the store", "error", err)
		}
		if errors.Is(err, errRewound) && d != nil {
			poisoned = d.Epoch()
		}
		pause := retryPause
		if !errors.Is(err, ErrUnavailable) {
			if d == nil {
				pause = time.Second // a load that failed is too costly to repeat at once
			}
			d = nil
		}
		sleep(ctx, pause)
	}
}

// follow applies etcd's changes to d until that is no longer possible.
func (m *mirror) follow(ctx context.Context, d *draft) error {
	var target int64
	if err := retry(ctx, func(ctx context.Context) (err error) {
		target, _, err = m.etcd.position(ctx)
		return err
	}); err != nil {
		return err
	}
	if target < d.Revision {
		return errRewound
	}
	select {
	case <-m.doubts: //nolint:errcheck // It was about the watch before.
	default:
	}

	feed := m.etcd.feed(ctx, d.Revision, m.behind, false)
	defer feed.close()
	nudge := time.NewTicker(stallTimeout / 5)
	defer nudge.Stop()
	m.wanted.Store(target)
	var changes []Change
	for fresh := true; ; {
		if fresh && d.Revision >= target {
			m.publish(d.freeze(), changes)
			fresh = false
		}
		select {
		case err := <-m.doubts:
			return err
		case <-nudge.C:
			feed.expect(ctx, m.wanted.Load())
		case resp, open := <-feed.responses():
			events, err := feed.accept(resp, open)
			if err != nil {
				return err
			}
			if feed.revision == d.Revision {
				continue
			}
			if changes, err = m.take(d, events, feed.revision); err != nil {
				return err
			}
			fresh = true
		}
	}
}

var errNewEpoch = errors.New("the store has begun a new epoch")

func (m *mirror) take(d *draft, events []*clientv3.Event, revision int64) ([]Change, error) {
	epoch := d.Epoch()
	changes := make([]Change, 0, len(events))
	for _, event := range events {
		change, err := d.apply(m.etcd.key(event.Kv), event.Kv)
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	if d.Epoch() != epoch {
		return nil, errNewEpoch
	}
	d.Revision = revision
	m.recent.add(changes)
	return changes, nil
}

// publish makes snapshot the current one, or the mirror not ready if it is nil.
// Subscribers hear first, so whoever sees a snapshot knows that they have too.
func (m *mirror) publish(snapshot *Snapshot, changes []Change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for fn := range m.subscribers {
		(*fn)(Update{Snapshot: snapshot, Changes: changes})
	}
	close(m.state.Swap(&mirrorState{snapshot: snapshot, ready: snapshot != nil, superseded: make(chan struct{})}).superseded)
}

func (m *mirror) subscribe(fn func(Update)) (cancel func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subscribers[&fn] = struct{}{}
	fn(Update{Snapshot: m.state.Load().snapshot})
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.subscribers, &fn)
	}
}

// await returns the first ready snapshot that has reached revision.
func (m *mirror) await(ctx context.Context, revision int64) (*Snapshot, error) {
	// On a shared etcd the revision may be somebody else's write, which the watch
	// mentions only when asked. Usually the event is already on its way.
	return m.awaitPatiently(ctx, revision, time.Millisecond)
}

// awaitPatiently asks the watch how far it has come only once patience has passed.
func (m *mirror) awaitPatiently(ctx context.Context, revision int64, patience time.Duration) (*Snapshot, error) {
	var ask <-chan time.Time
	for {
		state := m.state.Load()
		if state.ready && state.snapshot.Revision >= revision {
			return state.snapshot, nil
		}
		if ask == nil && state.ready {
			ask, patience = time.After(patience), retryPause
		}
		select {
		case <-state.superseded:
		case <-ask:
			if revision > m.wanted.Load() {
				m.wanted.Store(revision)
			}
			signal(m.behind)
			ask = nil
		case <-ctx.Done():
			return nil, classify(ctx.Err())
		}
	}
}

// doubt makes the mirror give up its watch.
func (m *mirror) doubt(err error) {
	select {
	case m.doubts <- err:
	default:
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
