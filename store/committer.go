package store

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// With more than one etcd transaction under way, etcd's disk and processor work at the
// same time. With many, groups are small, so the others start only for a long queue.
const (
	groupsInFlight      = 4
	smallGroupsInFlight = 2
	longQueue           = maxTxnOps * 3 / 4
)

// Result is what came of committing a [Tx].
type Result struct {
	Revision int64 // of its writes
	Err      error
}

// Commit commits each transaction by itself: one that fails affects no other. Those
// that are waiting at the same time travel to etcd together, and a lone one leaves at once.
func (s *Store) Commit(ctx context.Context, txs ...*Tx) []Result {
	if space := s.Space(); space.Quota > 0 && space.Used > space.Quota/2 {
		return s.commitPaced(ctx, txs)
	}
	return s.committer.commit(ctx, txs)
}

// committer turns a queue of transactions into a few large ones.
type committer struct {
	etcd    keyspace
	mirror  *mirror
	gauge   *gauge
	work    chan struct{}
	observe func(Group) // may be nil

	mu       sync.Mutex
	queue    []*request
	inFlight int
	writing  map[Key]struct{} // by the groups in flight
}

// call is one call of Commit.
type call struct {
	abandoned <-chan struct{}
	left      atomic.Int64
	done      chan struct{}
}

// request is one transaction of a call.
type request struct {
	tx       *Tx
	call     *call
	deferred bool // it has waited for another's write to one of its keys
	result   Result
	finished atomic.Bool
}

func (r *request) finish(result Result) {
	r.result = result
	r.finished.Store(true)
	if r.call.left.Add(-1) == 0 {
		close(r.call.done)
	}
}

func newCommitter(etcd keyspace, m *mirror, g *gauge) *committer {
	return &committer{etcd: etcd, mirror: m, gauge: g, work: make(chan struct{}, 1), writing: map[Key]struct{}{}}
}

func (c *committer) commit(ctx context.Context, txs []*Tx) []Result {
	if len(txs) == 0 {
		return nil
	}
	this := &call{abandoned: ctx.Done(), done: make(chan struct{})}
	this.left.Store(int64(len(txs)))
	requests := make([]request, len(txs))
	var alone []*request
	c.mu.Lock()
	for i, tx := range txs {
		r := &requests[i]
		r.tx, r.call = tx, this
		switch {
		case tx.err != nil:
			r.finish(Result{Err: tx.err})
		case tx.alone:
			alone = append(alone, r)
		default:
			c.queue = append(c.queue, r)
		}
	}
	c.mu.Unlock()
	signal(c.work)
	for _, r := range alone {
		g := newTxnGroup()
		g.add(r)
		r.finish(c.dispatch(ctx, g)[0])
	}

	select {
	case <-this.done:
	case <-ctx.Done():
	}
	results := make([]Result, len(txs))
	for i := range requests {
		if requests[i].finished.Load() {
			results[i] = requests[i].result
		} else {
			results[i].Err = classify(ctx.Err())
		}
	}
	return results
}

func (c *committer) run(ctx context.Context) {
	var wg sync.WaitGroup
	for range groupsInFlight {
		wg.Go(func() {
			g := newTxnGroup()
			for {
				select {
				case <-ctx.Done():
					return
				case <-c.work:
				}
				for c.fill(g) {
					results := c.dispatch(ctx, g)
					c.land(g)
					for i, r := range g.requests {
						r.finish(results[i])
					}
					g.reset()
				}
			}
		})
	}
	wg.Wait()
}

// dispatch sends a group, and tells the observer what came of it.
func (c *committer) dispatch(ctx context.Context, g *txnGroup) []Result {
	began := time.Now()
	results := c.send(ctx, g)
	if c.observe != nil {
		c.observe(summarizeGroup(results, time.Since(began)))
	}
	return results
}

// fill moves what it can from the queue into g, and reports whether that was anything.
func (c *committer) fill(g *txnGroup) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inFlight >= smallGroupsInFlight && len(c.queue) < longQueue {
		return false // the next sender to land takes them
	}
	latest := c.mirror.state.Load().snapshot
	full := c.gauge.estimate().Alarmed
	var deferred []*request
	taken := 0
	for _, r := range c.queue {
		if !g.hasRoom(r.tx) {
			signal(c.work) // for an idle sender
			break
		}
		taken++
		switch {
		case isClosed(r.call.abandoned):
		case r.deferred && latest != nil && r.tx.Stale(latest):
			// It lost a race within this replica. Sending it would only fail a group.
			r.finish(Result{Err: ErrConflict})
		case full && len(g.requests) > 0 && r.tx.puts() != g.requests[0].tx.puts():
			// A full etcd refuses a whole group for one put, and deletes are what makes room.
			deferred = append(deferred, r)
		case c.collides(r.tx) || !g.agrees(r.tx):
			r.deferred = true
			deferred = append(deferred, r)
		default:
			g.add(r)
			for _, w := range r.tx.writes {
				c.writing[w.key] = struct{}{}
			}
		}
	}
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

// collides reports whether tx touches a key that a group is writing.
func (c *committer) collides(tx *Tx) bool {
	for _, g := range tx.guards {
		if _, busy := c.writing[g.key]; busy {
			return true
		}
	}
	for _, w := range tx.writes {
		if _, busy := c.writing[w.key]; busy {
			return true
		}
	}
	return false
}

func (tx *Tx) puts() bool {
	return slices.ContainsFunc(tx.writes, func(w write) bool { return w.kind == writePut })
}

func (c *committer) land(g *txnGroup) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight--
	for _, r := range g.requests {
		for _, w := range r.tx.writes {
			delete(c.writing, w.key)
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
