package limit

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/status"

	"github.com/tenure-cp/tenure/api"
)

const (
	queueFactor = 16 // the weight that may queue, as a multiple of the gate's size
	maxQueueing = 5 * time.Second
)

var errBusy = &api.Error{
	Reason: api.ReasonRateLimited, RetryAfter: 250 * time.Millisecond,
	Message: "the server has more calls than it can queue, and did not run this one; try again shortly, or use another replica",
}

// gate bounds the weight of the calls that run at once. Neither Go's scheduler nor etcd has
// priorities, so this is what keeps the line in front of a heartbeat short.
type gate struct {
	size            int64
	places          *semaphore.Weighted // first come, first served, so a batch is not starved
	running, queued atomic.Int64
}

func newGate(size int64) *gate { return &gate{size: size, places: semaphore.NewWeighted(size)} }

func (g *gate) full() bool { return g.queued.Load()/queueFactor >= g.size }

// place is one call's share of the gate.
type place struct {
	gate   *gate
	weight int64
	// queueWeight can exceed the gate's size, since it also stands for the memory of the decoded request.
	queueWeight int64
	inside      bool
}

func (g *gate) placeFor(request any) place {
	queueWeight := max(min(weightOf(request), g.size), decodedWeight(request))
	return place{gate: g, weight: min(queueWeight, g.size), queueWeight: queueWeight}
}

type placeKey struct{}

// enter takes the place, after a bounded time in a bounded queue.
func (p *place) enter(ctx context.Context) error {
	g := p.gate
	if !g.places.TryAcquire(p.weight) {
		defer g.queued.Add(-p.queueWeight)
		queued := g.queued.Add(p.queueWeight)
		ahead := queued - p.queueWeight
		if ahead/queueFactor >= g.size {
			return errBusy
		}
		if err := queueFor(ctx, g.places, p.weight, errBusy); err != nil {
			return err
		}
	}
	p.entered()
	return nil
}

// queueFor takes a share of a semaphore, or returns refusal if that takes too long.
func queueFor(ctx context.Context, shares *semaphore.Weighted, share int64, refusal error) error {
	bounded, cancel := context.WithTimeout(ctx, maxQueueing)
	defer cancel()
	switch {
	case shares.Acquire(bounded, share) == nil:
		return nil
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	default:
		return refusal
	}
}

func (p *place) entered() {
	p.inside = true
	p.gate.running.Add(p.weight)
}

func (p *place) leave() {
	if p.inside {
		p.inside = false
		p.gate.running.Add(-p.weight)
		p.gate.places.Release(p.weight)
	}
}

// StandAside lets other calls have this one's place while it waits for an object. It then
// takes its turn again, and is never refused, since it may have written already.
func StandAside(ctx context.Context, wait func() error) error {
	p, ok := ctx.Value(placeKey{}).(*place)
	if !ok {
		return wait()
	}
	p.leave()
	if err := wait(); err != nil {
		return err
	}
	if err := p.gate.places.Acquire(ctx, p.weight); err != nil {
		return err
	}
	p.entered()
	return nil
}

// quota counts things that stay open.
type quota struct {
	what  string
	limit int64
	open  atomic.Int64
}

func (q *quota) full() bool { return q.open.Load() >= q.limit }

func (q *quota) take() bool {
	for open := q.open.Load(); open < q.limit; open = q.open.Load() {
		if q.open.CompareAndSwap(open, open+1) {
			return true
		}
	}
	return false
}

func (q *quota) release() { q.open.Add(-1) }

func (q *quota) refusal() *api.Error {
	return api.Errorf(api.ReasonQuotaExceeded,
		"the server has reached its limit of %d open %s; end some, use another replica, or have --max-%[2]s raised", q.limit, q.what)
}
