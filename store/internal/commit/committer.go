// Package commit sends transactions to etcd. It groups those that are waiting at the same time into
// one etcd transaction, with no timer, so a lone one leaves at once and a busy server makes few calls.
//
// Grouping changes no result. Two transactions share a group only if neither writes a key that the other
// reads or writes, so their order does not matter. If a guard fails, only its own transaction does.
package commit

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/space"
	"github.com/tenure-cp/tenure/store/internal/wait"
)

// With more than one etcd transaction under way, etcd's disk and processor work at the
// same time. With many, groups are small, so the others start only for a long queue.
const (
	groupsInFlight      = 4
	smallGroupsInFlight = 2
	longQueue           = etcd.MaxTxnOps * 3 / 4
)

// Config is what a [Committer] needs.
type Config struct {
	Keyspace etcd.Keyspace
	Gauge    *space.Gauge
	// IsStale reports whether the mirror shows a change to something that a transaction read.
	IsStale func(*Txn) bool
	// AwaitMirror returns once the mirror has reached a revision, or ctx has
	// ended. eventComing says that the revision wrote one of the store's keys.
	AwaitMirror func(ctx context.Context, revision int64, eventComing bool)
	// Observe is called after each group, unless it is nil.
	Observe func(Outcome)
}

// Committer turns a queue of transactions into a few large ones.
type Committer struct {
	Config
	work     chan struct{}            // wakes a sender
	answered atomic.Pointer[answered] // replaced under mu

	mu       sync.Mutex
	queue    []*Request
	inFlight int
	failedAt int64               // etcd's revision when it last failed a group's guard
	writing  map[string]struct{} // the keys that the groups in flight write
}

// New returns a committer that sends nothing from its queue until it runs.
func New(cfg Config) *Committer {
	return &Committer{Config: cfg, work: make(chan struct{}, 1), writing: map[string]struct{}{}}
}

// Commit returns once each of one or more requests has its result, or ctx has ended.
func (c *Committer) Commit(ctx context.Context, requests []Request) {
	if !c.Gauge.MayNeedPacing() {
		c.queueAndWait(ctx, requests)
		return
	}
	// A megabyte at a time is delayed before it joins the queue, where it would delay everyone else's writes too.
	for len(requests) > 0 {
		count, bytes := firstMegabyte(requests)
		c.Gauge.Pace(ctx, bytes)
		c.queueAndWait(ctx, requests[:count])
		requests = requests[count:]
	}
}

// firstMegabyte returns how many of the first requests it takes to store a megabyte, and how much they store.
func firstMegabyte(requests []Request) (count, bytes int) {
	for count < len(requests) && bytes < etcd.MaxTxnBytes {
		if txn := requests[count].Txn; txn.hasPuts() {
			bytes += txn.Size()
		}
		count++
	}
	return count, bytes
}

func (c *Committer) queueAndWait(ctx context.Context, requests []Request) {
	this := &call{abandoned: ctx.Done(), done: make(chan struct{})}
	this.unfinished.Store(int64(len(requests)))
	var alone []*Request
	c.mu.Lock()
	for i := range requests {
		r := &requests[i]
		r.call = this
		switch {
		case r.Txn.Err != nil:
			r.finish(Result{Err: r.Txn.Err})
		case r.Txn.Alone:
			alone = append(alone, r)
		default:
			c.queue = append(c.queue, r)
		}
	}
	c.mu.Unlock()
	wait.Wake(c.work)
	for _, r := range alone {
		g := newGroup()
		g.add(r)
		result := c.sendAndObserve(ctx, g)[0]
		c.catchUp(ctx, result, r.Txn.hasPuts())
		r.finish(result)
	}

	select {
	case <-this.done:
	case <-ctx.Done():
	}
}

// Run sends what is queued until ctx ends.
func (c *Committer) Run(ctx context.Context) {
	var senders sync.WaitGroup
	for range groupsInFlight {
		senders.Go(func() { c.runSender(ctx) })
	}
	senders.Wait()
}

// runSender has one group in flight at a time.
func (c *Committer) runSender(ctx context.Context) {
	g := newGroup()
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.work:
		}
		for c.fill(g) {
			results := c.sendAndObserve(ctx, g)
			c.answer(ctx, g, results)
			c.finishGroup(g)
			g.reset()
		}
	}
}

// answer gives a group its results, and then waits for the mirror. So the watch's event and the replies travel at the
// same time. A caller that is back before the event waits in [Committer.AwaitAnswered].
func (c *Committer) answer(ctx context.Context, g *group, results []Result) {
	last := len(results) - 1
	caughtUp := make(chan struct{})
	defer close(caughtUp)
	c.mu.Lock()
	if slices.ContainsFunc(results, func(r Result) bool { return errors.Is(r.Err, etcd.ErrConflict) }) {
		c.failedAt = results[last].Revision
	}
	if latest := c.answered.Load(); latest == nil || results[last].Revision > latest.revision || isClosed(latest.caughtUp) {
		c.answered.Store(&answered{results[last].Revision, caughtUp})
	}
	c.mu.Unlock()
	for i, r := range g.requests {
		r.finish(results[i])
	}
	c.catchUp(ctx, results[last], g.requests[last].Txn.hasPuts())
}

// answered is the group with the highest revision that has got its results. Once its wait is over any other replaces it,
// since a restore of etcd takes the revision back.
type answered struct {
	revision int64
	caughtUp <-chan struct{}
}

// AwaitAnswered returns once the mirror has all that callers have been told is committed, or has had its time for that.
func (c *Committer) AwaitAnswered(ctx context.Context) {
	if latest := c.answered.Load(); latest != nil {
		select {
		case <-latest.caughtUp:
		case <-ctx.Done():
		}
	}
}

// sendAndObserve sends a group, and tells the observer what came of it.
func (c *Committer) sendAndObserve(ctx context.Context, g *group) []Result {
	began := time.Now()
	results := c.send(ctx, g)
	if c.Observe != nil {
		c.Observe(outcomeOf(results, time.Since(began)))
	}
	return results
}

// fill moves what it can from the queue into g, and reports whether that was anything.
//
// A transaction that touches a key which another is writing stays at the front of the queue. That
// write will probably fail its guard, and one failed guard costs a whole group a second round trip. By
// the next fill the write has usually reached the mirror, so the loser fails without a call to etcd.
func (c *Committer) fill(g *group) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inFlight >= smallGroupsInFlight && len(c.queue) < longQueue {
		return false // the next sender that finishes takes them
	}
	full := c.Gauge.Estimate().Alarmed
	var deferred []*Request
	taken := 0
	for _, r := range c.queue {
		if !g.hasRoom(r.Txn) {
			wait.Wake(c.work) // for an idle sender
			break
		}
		taken++
		switch {
		case isClosed(r.call.abandoned):
			// Nobody waits for its result, so it is dropped.
		case (r.deferred || r.Txn.Revision < c.failedAt) && c.IsStale(r.Txn):
			// It lost a race, within this replica or against what failed an earlier group. Sending it would only fail a group.
			r.finish(Result{Err: etcd.ErrConflict})
		case full && len(g.requests) > 0 && r.Txn.hasPuts() != g.requests[0].Txn.hasPuts():
			// A full etcd refuses a whole group for one put, and deletes are what makes room.
			deferred = append(deferred, r)
		case c.collides(r.Txn) || !g.agrees(r.Txn):
			r.deferred = true
			deferred = append(deferred, r)
		default:
			g.add(r)
			for _, w := range r.Txn.Writes {
				c.writing[w.Key] = struct{}{}
			}
		}
	}
	// The deferred ones take the last of the places that were looked at, so they keep their order.
	gone := taken - len(deferred)
	copy(c.queue[gone:], deferred)
	clear(c.queue[:gone])
	c.queue = c.queue[gone:]
	if len(g.requests) == 0 {
		return false
	}
	c.inFlight++
	return true
}

// collides reports whether txn touches a key that a group is writing.
func (c *Committer) collides(txn *Txn) bool {
	for _, g := range txn.Guards {
		if _, busy := c.writing[g.Key]; busy {
			return true
		}
	}
	for _, w := range txn.Writes {
		if _, busy := c.writing[w.Key]; busy {
			return true
		}
	}
	return false
}

// finishGroup frees the keys of a group that etcd has answered.
func (c *Committer) finishGroup(g *group) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight--
	for _, r := range g.requests {
		for _, w := range r.Txn.Writes {
			delete(c.writing, w.Key)
		}
	}
}
