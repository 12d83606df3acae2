// Package watch follows the store's changes, for the watches of claims and members and for calls that wait.
//
// A watch misses no change and shows none twice, except that a cursor within a revision repeats that
// revision. It shows nothing that could yet be taken back without an event. One that falls behind is cut off.
package watch

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/store"
)

// watcherBytes is how far a watcher may fall behind before it is cut off.
const watcherBytes = 16 << 20

var (
	errNotReady = fmt.Errorf("%w: this server has lost touch with it", store.ErrUnavailable)
	errStopping = api.Errorf(api.ReasonStoreUnavailable, "this server is shutting down; try again, or try another")
	errTooSlow  = api.Errorf(api.ReasonWatchTooSlow, "the watch fell too far behind; read faster or narrow the filter, and resume from the last cursor")
)

// Hub hands the mirror's changes to the watchers and waiters that they concern.
// It only ever appends to their queues, so no reader can slow a writer.
type Hub struct {
	changes atomic.Int64 // to objects, so far

	mu      sync.Mutex
	latest  *store.Snapshot // nil while the mirror is not ready
	down    error           // why latest is nil
	byTopic map[topic]map[*subscriber]struct{}
}

// topic is something that a subscriber follows. Only one of its fields is set.
type topic struct {
	agent, holderUID string    // claims that have or had this owner or holder
	allClaims        bool      // every claim
	roster           string    // an agent and its members
	allRosters       bool      // every agent and member
	key              store.Key // one key of any kind
	queue            store.Key // an object's slots and waiters
}

// subscriber is a watcher of claims or, if it has no filter, only wants waking. The hub's lock guards it.
type subscriber struct {
	topics []topic
	filter *read.Filter
	wake   chan struct{}

	queue []store.Change
	bytes int
	err   error
}

// NewHub returns a hub that refuses subscribers until its first update.
func NewHub() *Hub {
	return &Hub{down: errNotReady, byTopic: map[topic]map[*subscriber]struct{}{}}
}

// Update takes in the mirror's next update. It never blocks.
func (h *Hub) Update(u store.Update) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.latest = u.Snapshot
	if h.latest == nil {
		h.dropAll()
	}
	if len(h.byTopic) == 0 {
		return
	}
	for _, c := range u.Changes {
		h.deliver(topic{key: c.Key}, c)
		if object := c.Key.QueueOf(); object != "" {
			h.deliver(topic{queue: object}, c)
		}
		if c.Roster != "" {
			h.deliver(topic{roster: c.Roster}, c)
			h.deliver(topic{allRosters: true}, c)
		}
		if !c.IsObject() {
			continue
		}
		h.changes.Add(1)
		h.deliver(topic{allClaims: true}, c)
		was, is := c.Prev.Summary(), c.Next.Summary()
		h.deliverOnce(topic{agent: was.Agent}, topic{agent: is.Agent}, c)
		h.deliverOnce(topic{holderUID: was.HolderUID}, topic{holderUID: is.HolderUID}, c)
	}
}

// deliverOnce delivers a change to the topic that its record had and to the one that it has, but not twice to the same.
func (h *Hub) deliverOnce(was, is topic, c store.Change) {
	if was != is && was != (topic{}) {
		h.deliver(was, c)
	}
	if is != (topic{}) {
		h.deliver(is, c)
	}
}

func (h *Hub) deliver(t topic, c store.Change) {
	for s := range h.byTopic[t] {
		if s.filter != nil {
			if !s.filter.Concerns(h.latest, c) {
				continue
			}
			s.queue = append(s.queue, c)
			s.bytes += c.Prev.Size() + c.Next.Size()
			if s.bytes > watcherBytes {
				h.drop(s, errTooSlow)
			}
		}
		s.signal()
	}
}

func (s *subscriber) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// subscribe returns a subscriber that hears of everything after the snapshot.
func (h *Hub) subscribe(filter *read.Filter, topics ...topic) (*subscriber, *store.Snapshot, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.latest == nil {
		return nil, nil, h.down
	}
	s := &subscriber{topics: topics, filter: filter, wake: make(chan struct{}, 1)}
	for _, t := range topics {
		if h.byTopic[t] == nil {
			h.byTopic[t] = map[*subscriber]struct{}{}
		}
		h.byTopic[t][s] = struct{}{}
	}
	return s, h.latest, nil
}

// take empties a subscriber's queue, which was complete up to the snapshot.
func (h *Hub) take(s *subscriber) ([]store.Change, *store.Snapshot, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	changes := s.queue
	s.queue, s.bytes = nil, 0
	return changes, h.latest, s.err
}

func (h *Hub) unsubscribe(s *subscriber) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drop(s, nil)
}

func (h *Hub) drop(s *subscriber, err error) {
	for _, t := range s.topics {
		delete(h.byTopic[t], s)
		if len(h.byTopic[t]) == 0 {
			delete(h.byTopic, t)
		}
	}
	s.queue, s.err = nil, err
	s.signal()
}

func (h *Hub) dropAll() {
	for _, subscribers := range h.byTopic {
		for s := range subscribers {
			h.drop(s, h.down)
		}
	}
}

// Latest returns the snapshot of the last update, or nil while the mirror is not ready. It never waits.
func (h *Hub) Latest() *store.Snapshot {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.latest
}

// Stop ends every watch and wait, and refuses new ones.
func (h *Hub) Stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.latest, h.down = nil, errStopping
	h.dropAll()
}

// ReadSet is what a decision has read. A transaction is one.
type ReadSet interface {
	Reads() iter.Seq[store.Key]
	Stale(later *store.Snapshot) bool
}

// AwaitChange returns once something that tx read has changed, or at the deadline.
func (h *Hub) AwaitChange(ctx context.Context, tx ReadSet, deadline time.Time) error {
	return h.await(ctx, tx, deadline, nil)
}

func (h *Hub) await(ctx context.Context, tx ReadSet, deadline time.Time, woken <-chan struct{}) error {
	s, snapshot, err := h.subscribe(nil, topicsOf(tx)...)
	if err != nil {
		return err
	}
	defer h.unsubscribe(s)
	if tx.Stale(snapshot) { // It changed before the subscription began.
		return nil
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(deadline)):
		return nil
	case <-woken:
		return nil
	case <-s.wake:
		_, _, err := h.take(s)
		return err
	}
}

func topicsOf(tx ReadSet) (topics []topic) {
	for key := range tx.Reads() {
		topics = append(topics, topic{key: key})
	}
	return topics
}
