package mirror

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/store/internal/etcd"
)

// backlogBytes bounds the recent changes kept in memory. They spare etcd when a
// replica dies and all of its watchers resume here at once.
const backlogBytes = 16 << 20

// replayOutlasts is how long a replay goes on while the mirror is not ready and nothing arrives.
// On a slow link the replay's own traffic can delay the probe that decides readiness.
const replayOutlasts = 4 * etcd.SmallCallTimeout

// Replay passes to take, in order and in whole revisions, the changes after one revision and through
// another, which the mirror must have reached. They come from memory, or else from etcd's history.
func (m *Mirror[S, C]) Replay(ctx context.Context, after, through int64, take func([]C) error) error {
	if after >= through {
		return nil
	}
	if changes, ok := m.recent.between(after, through); ok {
		return take(changes)
	}

	feed := startFeed(ctx, m.keyspace, feedOptions{after: after, withPrevious: true})
	defer feed.close()
	lastReady := time.Now()
	for feed.revision < through {
		select {
		case <-time.After(etcd.RetryPause):
			if m.Latest() != nil {
				lastReady = time.Now()
			}
			if time.Since(lastReady) > replayOutlasts {
				return fmt.Errorf("%w: this server has lost touch with it", etcd.ErrUnavailable)
			}
			feed.replaceIfStalled(ctx, through)
		case resp, open := <-feed.responses():
			lastReady = time.Now()
			events, err := feed.accept(resp, open)
			if err != nil {
				return err
			}
			changes, err := m.pastChanges(events, through)
			if err != nil {
				return err
			}
			if err := take(changes); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Mirror[S, C]) pastChanges(events []*clientv3.Event, through int64) (changes []C, err error) {
	var change C
	for _, event := range events {
		if event.Kv.ModRevision > through {
			break
		}
		if change, err = m.model.FromHistory(m.keyspace.KeyOf(event.Kv), event); err != nil {
			return nil, err
		}
		if _, bytes := m.model.Describe(&change); bytes > 0 {
			changes = append(changes, change)
		}
	}
	return changes, nil
}

// backlog has every change that can be replayed after some revision.
type backlog[S, C any] struct {
	model Model[S, C]

	mu      sync.Mutex
	after   int64
	changes []C
	bytes   int
}

func (b *backlog[S, C]) reset(revision int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.after = revision
	b.changes = nil
	b.bytes = 0
}

func (b *backlog[S, C]) add(changes []C) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range changes {
		if _, bytes := b.model.Describe(&changes[i]); bytes > 0 {
			b.changes = append(b.changes, changes[i])
			b.bytes += bytes
		}
	}
	for b.bytes > backlogBytes {
		revision, bytes := b.model.Describe(&b.changes[0])
		b.after = revision
		b.bytes -= bytes
		clear(b.changes[:1]) // so that its memory is freed
		b.changes = b.changes[1:]
	}
}

func (b *backlog[S, C]) between(after, through int64) (changes []C, complete bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if after < b.after {
		return nil, false
	}
	return slices.Clone(b.changes[b.firstAfter(after):b.firstAfter(through)]), true
}

func (b *backlog[S, C]) firstAfter(revision int64) int {
	return sort.Search(len(b.changes), func(i int) bool {
		at, _ := b.model.Describe(&b.changes[i])
		return at > revision
	})
}
