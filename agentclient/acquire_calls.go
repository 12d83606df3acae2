package agentclient

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient/internal/batch"
	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// batchLimits keeps a few batches in flight: enough to overlap them, and few enough that they fill.
// The step is how many of one member's plain claims a server fits into one etcd transaction.
var batchLimits = batch.Limits{InFlight: 4, Items: api.MaxBatchItems, Bytes: api.MaxRequestBytes / 2, Step: 125}

// preemptWait is how long each request of a preemption waits for the drain. A longer one would be slow to
// tell a caller that a higher priority has come first.
const preemptWait = 2 * time.Second

// queuedWant is a want on its way into a batch.
type queuedWant struct {
	want  *holds.Want
	round *round
	size  int
}

// Size is the room that the want takes in a request.
func (q queuedWant) Size() int { return q.size }

// round is the wants that one caller waits for, which may leave in several batches.
type round struct {
	ctx        context.Context
	unanswered atomic.Int64
	done       chan struct{}
}

// sendBatched shares batches with other callers.
func (a *acquirer) sendBatched(ctx context.Context, wants []*holds.Want) error {
	shared := &round{ctx: ctx, done: make(chan struct{})}
	shared.unanswered.Store(int64(len(wants)))
	queued := make([]queuedWant, len(wants))
	for i, w := range wants {
		queued[i] = queuedWant{want: w, round: shared, size: proto.Size(&w.Item)}
	}
	a.queue.Add(queued...)
	return a.tracker.await(ctx, shared.done)
}

// sendQueued sends one batch. It belongs to no caller, so that none can cancel it for the others.
func (a *acquirer) sendQueued(queued []queuedWant) {
	wanted := queued[:0]
	wants := make([]*holds.Want, 0, len(queued))
	for _, q := range queued {
		if q.round.ctx.Err() == nil {
			wanted = append(wanted, q)
			wants = append(wants, q.want)
		}
	}
	if len(wanted) == 0 {
		return
	}
	a.batchAcquire(a.tracker.work, wants, false)
	for _, q := range wanted {
		if q.round.unanswered.Add(-1) == 0 {
			close(q.round.done)
		}
	}
}

// sendAtomic sends the wants as one batch of their own.
func (a *acquirer) sendAtomic(ctx context.Context, wants []*holds.Want) error {
	bounded, cancel := within(ctx, a.tracker.work)
	defer cancel()
	a.batchAcquire(bounded, wants, true)
	return ctx.Err()
}

func (a *acquirer) batchAcquire(ctx context.Context, wants []*holds.Want, atomic bool) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request := &tenurev1.BatchAcquireRequest{
		MemberUid: a.tracker.uid, Atomic: atomic, Brief: true, NumberConfigs: true,
		Items: make([]*tenurev1.BatchAcquireRequest_Item, len(wants)),
	}
	for i, w := range wants {
		request.Items[i] = &w.Item
	}
	reply, err := a.tracker.client.claims.BatchAcquire(ctx, request)
	results := reply.GetResults()
	if err == nil && len(results) != len(wants) {
		err = wrongResultCount(len(results), len(wants))
	}
	var configs numberedConfigs
	for i := 0; i < len(results) && err == nil; i++ {
		err = configs.fillIn(results[i].GetClaim())
	}
	for i, w := range wants {
		switch {
		case err != nil:
			a.answer(w, nil, err)
		case results[i].GetError() != nil:
			a.answer(w, nil, api.ErrorFromProto(results[i].GetError()))
		default:
			a.answer(w, results[i].GetClaim(), nil)
		}
	}
}

// sendAlone sends one want by itself, since a wait would delay a whole batch.
func (a *acquirer) sendAlone(ctx context.Context, wants []*holds.Want) error {
	bounded, cancel := within(ctx, a.tracker.work)
	defer cancel()
	w := wants[0]
	wait := max(time.Until(w.Until), 0)
	if w.AwaitsDrain {
		wait = preemptWait
	}
	item := &w.Item
	var header metadata.MD
	reply, err := a.tracker.client.claims.Acquire(bounded, &tenurev1.AcquireRequest{
		MemberUid: a.tracker.uid, Object: item.GetObject(), Sticky: item.GetSticky(), Source: item.GetSource(), Preempt: item.GetPreempt(),
		Priority: item.GetPriority(), Config: item.GetConfig(), ShardKey: item.GetShardKey(), Weight: item.GetWeight(),
		Slots: item.GetSlots(), ReserveFor: item.GetReserveFor(), Wait: durationpb.New(min(wait, api.MaxWait)), Ticket: w.Ticket,
	}, grpc.Header(&header))
	if err == nil {
		w.Ticket = "" // A grant spends it, even one that the member turns out not to use.
	} else if tickets := header.Get(api.TicketHeader); len(tickets) > 0 {
		w.Ticket = tickets[0]
	}
	// A wait that is too long for one request takes several. A refusal that comes early is one that no wait can cure.
	if wait > api.MaxWait && namesOwner(api.ReasonOf(err)) && time.Until(w.Until) < wait-api.MaxWait/2 {
		err = holds.ErrKeepWaiting
	}
	shareConfig(reply.GetClaim())
	a.answer(w, reply.GetClaim(), err)
	return ctx.Err()
}

func (a *acquirer) answer(w *holds.Want, granted *tenurev1.Claim, err error) {
	w.Answer = holds.Answer{Granted: granted, Err: err}
	if err == nil {
		return
	}
	a.tracker.lease.endIfFatal(err)
	// Even a write that reports a full store may have committed.
	_, postponed := retry.Postponed(err)
	if retry.Transient(err) && !postponed {
		a.tracker.apply(&holds.AllHoldsNeeded{})
	}
}

func wrongResultCount(results, items int) error {
	return api.Errorf(api.ReasonInternal, "the server sent %d results for %d items; check that the endpoint is a Tenure server", results, items)
}
