package store

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// backlogBytes bounds the recent changes kept in memory. They spare etcd when a
// replica dies and all of its watchers resume here at once.
const backlogBytes = 16 << 20

// backlog holds every change to an object after some revision.
type backlog struct {
	mu      sync.Mutex
	after   int64
	changes []Change
	bytes   int
}

func (b *backlog) reset(revision int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.after, b.changes, b.bytes = revision, nil, 0
}

func (b *backlog) add(changes []Change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range changes {
		if c.IsObject() {
			b.changes = append(b.changes, c)
			b.bytes += c.Prev.Size() + c.Next.Size()
		}
	}
	for b.bytes > backlogBytes {
		oldest := b.changes[0]
		b.changes[0], b.changes = Change{}, b.changes[1:]
		b.after, b.bytes = oldest.Revision, b.bytes-oldest.Prev.Size()-oldest.Next.Size()
	}
}

func (b *backlog) between(after, through int64) (changes []Change, complete bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if after < b.after {
		return nil, false
	}
	past := func(revision int64) int {
		return sort.Search(len(b.changes), func(i int) bool { return b.changes[i].Revision > revision })
	}
	return slices.Clone(b.changes[past(after):past(through)]), true
}

// Replay passes to take, in order and in whole revisions, the changes to objects
// after one revision and through another, which the mirror must have reached. It
// returns [ErrCompacted] if etcd no longer has them.
func (s *Store) Replay(ctx context.Context, after, through int64, take func([]Change) error) error {
	if after >= through {
		return nil
	}
	if changes, ok := s.mirror.recent.between(after, through); ok {
		return take(changes)
	}

	feed := s.etcd.feed(ctx, after, make(chan struct{}, 1), true)
	defer feed.close()
	for feed.revision < through {
		select {
		case <-time.After(retryPause):
			if !s.Ready() {
				return fmt.Errorf("%w: this server has lost touch with it", ErrUnavailable)
			}
			feed.expect(ctx, through)
		case resp, open := <-feed.responses():
			events, err := feed.accept(resp, open)
			if err != nil {
				return err
			}
			changes, err := s.objectChanges(events, through)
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

func (s *Store) objectChanges(events []*clientv3.Event, through int64) (changes []Change, err error) {
	for _, event := range events {
		c := Change{Key: s.etcd.key(event.Kv), Revision: event.Kv.ModRevision}
		if !c.Key.in(objectDir) || c.Revision > through {
			continue
		}
		if event.PrevKv == nil && !event.IsCreate() {
			return nil, ErrCompacted // without it, nobody can tell what left a filter
		}
		if c.Prev, err = entryOf(c.Key, event.PrevKv); err != nil {
			return nil, err
		}
		if c.Next, err = entryOf(c.Key, event.Kv); err != nil {
			return nil, err
		}
		changes = append(changes, c)
	}
	return changes, nil
}

// entryOf decodes a key's value. A key that is absent or deleted gives nil.
func entryOf(key Key, kv *mvccpb.KeyValue) (e *Entry, err error) {
	if kv.GetVersion() != 0 {
		e, err = newEntry(key, kv.Value, kv.ModRevision)
	}
	return e, err
}
