package agentclient

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// ask is one try at a want, and its answer.
type ask struct {
	want    *want
	round   *round
	size    int
	granted *tenurev1.Claim
	err     error
}

// Size is the room that the ask takes in a request.
func (a *ask) Size() int { return a.size }

// round is the asks that one caller waits for, which may leave in several batches.
type round struct {
	ctx  context.Context
	left atomic.Int64
	done chan struct{}
}

// sender answers every ask, or returns an error if the caller or the registration ended first.
type sender func(context.Context, []*ask) error

// preemptWait is how long each call of a standing preemption waits. A longer one would be slow to
// tell a caller that a higher priority has come first.
const preemptWait = 2 * time.Second

// errKeepWaiting answers an ask that has waited as long as one call may.
var errKeepWaiting = errors.New("the wait goes on")

// askGrouped shares batches with other callers.
func (r *registration) askGrouped(ctx context.Context, asks []*ask) error {
	shared := &round{ctx: ctx, done: make(chan struct{})}
	shared.left.Store(int64(len(asks)))
	for _, a := range asks {
		a.round, a.size = shared, proto.Size(&a.want.item)
	}
	r.acquires.Add(asks...)
	return r.await(ctx, shared.done)
}

// sendAcquires sends one batch. It belongs to no caller, so that none can cancel it for the others.
func (r *registration) sendAcquires(queued []*ask) {
	asks := queued[:0]
	for _, a := range queued {
		if a.round.ctx.Err() == nil {
			asks = append(asks, a)
		}
	}
	if len(asks) == 0 {
		return
	}
	r.batchAcquire(r.work, asks, false)
	for _, a := range asks {
		if a.round.left.Add(-1) == 0 {
			close(a.round.done)
		}
	}
}

// askAtomic sends the asks as one batch of their own.
func (r *registration) askAtomic(ctx context.Context, asks []*ask) error {
	bounded, cancel := within(ctx, r.work)
	defer cancel()
	r.batchAcquire(bounded, asks, true)
	return ctx.Err()
}

func (r *registration) batchAcquire(ctx context.Context, asks []*ask, atomic bool) {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	request := &tenurev1.BatchAcquireRequest{
		MemberUid: r.uid, Atomic: atomic, Brief: true, NumberConfigs: true,
		Items: make([]*tenurev1.BatchAcquireRequest_Item, len(asks)),
	}
	for i, a := range asks {
		request.Items[i] = &a.want.item
	}
	reply, err := r.client.claims.BatchAcquire(ctx, request)
	results := reply.GetResults()
	if err == nil && len(results) != len(asks) {
		err = miscounted(len(results), len(asks))
	}
	var configs numberedConfigs
	for i := 0; i < len(results) && err == nil; i++ {
		err = configs.fillIn(results[i].GetClaim())
	}
	for i, a := range asks {
		switch {
		case err != nil:
			r.answer(a, nil, err)
		case results[i].GetError() != nil:
			r.answer(a, nil, api.ErrorFromProto(results[i].GetError()))
		default:
			r.answer(a, results[i].GetClaim(), nil)
		}
	}
}

// askAlone sends one ask by itself, since a wait would hold up a batch.
func (r *registration) askAlone(ctx context.Context, asks []*ask) error {
	bounded, cancel := within(ctx, r.work)
	defer cancel()
	w := asks[0].want
	item, left := &w.item, max(time.Until(w.until), 0)
	if w.standing {
		left = preemptWait
	}
	reply, err := r.client.claims.Acquire(bounded, &tenurev1.AcquireRequest{
		MemberUid: r.uid, Object: item.GetObject(), Sticky: item.GetSticky(), Source: item.GetSource(), Preempt: item.GetPreempt(),
		Priority: item.GetPriority(), Config: item.GetConfig(), Wait: durationpb.New(min(left, api.MaxWait)),
	})
	if left > api.MaxWait && namesOwner(api.ReasonOf(err)) && time.Until(w.until) < left-api.MaxWait/2 {
		err = errKeepWaiting
	}
	shareConfig(reply.GetClaim())
	r.answer(asks[0], reply.GetClaim(), err)
	return ctx.Err()
}

func (r *registration) answer(a *ask, granted *tenurev1.Claim, err error) {
	a.granted, a.err = granted, err
	if err == nil {
		return
	}
	r.noteFailure(err)
	// Even a write that reports a full store may have committed.
	if _, postponed := retry.Postponed(err); retry.Transient(err) && !postponed {
		r.widen()
	}
}

func miscounted(results, items int) error {
	return api.Errorf(api.ReasonInternal, "the server sent %d results for %d items; check that the endpoint is a Tenure server", results, items)
}
