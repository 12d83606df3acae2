package watch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Queues are the acquires that wait at this replica. One goroutine follows each object that some are queued for,
// and wakes only those that are due. So a handover costs the same however many wait.
type Queues struct {
	hub     *Hub
	records *read.Reader

	mu       sync.Mutex
	calls    map[string]*Call // by ID
	byObject map[store.Key]*queue
}

// queue is this replica's part of an object's queue.
type queue struct {
	byMember map[string][]*Call
	stop     context.CancelFunc
}

// Call is one acquire that may wait.
type Call struct {
	ID string

	queues *Queues
	object api.Object
	uid    string
	due    chan struct{}
	queue  *queue // nil until it is queued; the lock of Queues guards it
}

// NewQueues returns queues that work for as long as the hub does.
func NewQueues(hub *Hub, records *read.Reader) *Queues {
	return &Queues{hub: hub, records: records, calls: map[string]*Call{}, byObject: map[store.Key]*queue{}}
}

// Enter notes a call until it leaves. It must come before the call's record is written.
func (q *Queues) Enter(object api.Object, uid, id string) *Call {
	c := &Call{ID: id, queues: q, object: object, uid: uid, due: make(chan struct{}, 1)}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.calls[id] = c
	return c
}

// Has reports whether a call has entered, and has not left.
func (q *Queues) Has(id string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.calls[id] != nil
}

// Queued has the call woken whenever it is due. It is woken at once if it has become so since it was stored.
func (c *Call) Queued() {
	q, key := c.queues, store.ObjectKey(c.object)
	q.mu.Lock()
	if c.queue == nil {
		c.queue = q.byObject[key]
		if c.queue == nil {
			ctx, stop := context.WithCancel(context.Background())
			c.queue = &queue{byMember: map[string][]*Call{}, stop: stop}
			q.byObject[key] = c.queue
			go q.follow(ctx, c.object, c.queue)
		}
		c.queue.byMember[c.uid] = append(c.queue.byMember[c.uid], c)
	}
	waiting := c.queue
	q.mu.Unlock()
	if s := q.hub.Latest(); s != nil {
		q.wakeDue(s, c.object, waiting)
	}
}

// Leave ends the call.
func (c *Call) Leave() {
	q := c.queues
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.calls, c.ID)
	if c.queue == nil {
		return
	}
	c.queue.byMember[c.uid] = slices.DeleteFunc(c.queue.byMember[c.uid], func(other *Call) bool { return other == c })
	if len(c.queue.byMember[c.uid]) == 0 {
		delete(c.queue.byMember, c.uid)
	}
	if len(c.queue.byMember) == 0 {
		c.queue.stop()
		delete(q.byObject, store.ObjectKey(c.object))
	}
}

// Await is [Hub.AwaitChange], and also returns when the call is due.
func (c *Call) Await(ctx context.Context, tx ReadSet, deadline time.Time) error {
	return c.queues.hub.await(ctx, tx, deadline, c.due)
}

// follow wakes the calls that are due, until ctx ends.
func (q *Queues) follow(ctx context.Context, object api.Object, waiting *queue) {
	for ctx.Err() == nil {
		if err := q.followUntilDropped(ctx, object, waiting); err != nil {
			// The hub has dropped the calls too. But another may join before they have all left.
			select {
			case <-ctx.Done():
			case <-time.After(10 * time.Millisecond):
			}
		}
	}
}

func (q *Queues) followUntilDropped(ctx context.Context, object api.Object, waiting *queue) error {
	slotsAndWaiters, _, err := q.hub.subscribe(nil, topic{queue: store.ObjectKey(object)})
	if err != nil {
		return err
	}
	defer q.hub.unsubscribe(slotsAndWaiters)
	for {
		_, s, err := q.hub.take(slotsAndWaiters)
		if err == nil {
			err = q.hub.await(ctx, q.wakeDue(s, object, waiting), time.Now().Add(time.Hour), slotsAndWaiters.wake)
		}
		if err != nil {
			return err
		}
	}
}

// wakeDue returns what it has read of the object.
func (q *Queues) wakeDue(s *store.Snapshot, object api.Object, waiting *queue) ReadSet {
	tx := s.Begin()
	due := rules.Due(tx, q.records.Load(tx, object, time.Now()).Record)
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, uid := range due {
		for _, c := range waiting.byMember[uid] {
			select {
			case c.due <- struct{}{}:
			default:
			}
		}
	}
	return tx
}
