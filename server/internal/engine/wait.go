package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/engine/watch"
	"github.com/tenure-cp/tenure/server/internal/limit"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

const (
	// leaveTimeout is how long a call that has failed tries to leave its queue. After that a sweep removes it.
	leaveTimeout = time.Second
	// ticketLife is the longest wait, and time to call again.
	ticketLife = api.MaxWait + time.Minute
)

// Ticket is a call's place in a queue.
type Ticket struct {
	Epoch   uint64
	Arrival int64 // the revision at which it first joined
	Issued  time.Time
}

// Patience says how an acquire waits.
type Patience struct {
	MaxWait time.Duration
	// Ticket, unless it is the zero value, is from an earlier call of the same member for the same object.
	Ticket Ticket
	// Queued, unless nil, is called once if the call joins the queue.
	Queued func(Ticket)
}

// Await grants an object, and waits for its turn while another has it.
func (e *Engine) Await(ctx context.Context, uid string, want Want, patience Patience) (*tenurev1.Claim, error) {
	want.Terms.Waits = true
	w := &waiter{Engine: e, Patience: patience, uid: uid, want: want, deadline: time.Now().Add(patience.MaxWait)}
	w.call = e.queues.Enter(want.Object, uid, rand.Text()[:16])
	defer w.leave(ctx)
	for {
		result := e.decider.Take(ctx, 1, w.step)[0]
		e.tellOfPreemption(ctx, uid, w.last.preempts, result)
		switch decided := result.Tx != nil && errors.Is(result.Err, w.last.refusal); {
		case !decided:
			return nil, result.Err
		case !w.last.stays:
			w.mayBeStored = false
			e.countConflict(uid, result)
			return claimOf(result)
		}
		w.want.Terms, w.wait = w.last.terms, w.last.wait
		if err := w.sleep(ctx, result); err != nil {
			return nil, err
		}
		if claim := w.handedOver(); claim != nil {
			return claim, nil
		}
	}
}

// waiter is one acquire that may wait. In format 2 it is stored in its object's queue for as long as it does.
type waiter struct {
	*Engine
	Patience
	uid      string
	want     Want
	deadline time.Time
	wait     rules.Wait

	call        *watch.Call
	mayBeStored bool  // a write of its record has been sent
	queuedAt    int64 // a revision at which it is known to be stored
	last        turn
}

// turn is what the last try at a decision found.
type turn struct {
	refusal error
	stays   bool // it goes on waiting
	queued  bool // in the queue
	joins   bool // which it writes its record into
	terms   rules.Terms
	wait    rules.Wait
	reads   *decide.Tx // what the refusal rests on

	preempts string // as in Want
}

// step tries for the object, and joins or leaves the queue to match.
//
// A call that joins behind another is guarded on that one, and not on the object. So the many calls that join a busy
// queue fail no handover. A call that joins at the front touches the object's record too, which fails every grant that
// was decided without knowing of it. Between them, no grant can pass a waiter.
func (w *waiter) step(_ int, tx *decide.Tx, now time.Time) (r read.Record, changed bool, err error) {
	s, object := tx.Snapshot(), w.want.Object
	stored, counts := false, false
	if w.mayBeStored {
		own, found := tx.Waiter(object, w.call.ID)
		stored, counts = found, found && rules.StillWaits(own)
	}
	want := w.want
	want.Terms.Arrival = w.arrival(s, now)

	reads := tx
	if s.QueueLength(object) > 0 {
		reads = tx.DryRun()
	}
	r, changed, err = want.step(reads, w.uid, now)
	w.last = turn{terms: want.Terms, wait: w.wait, reads: reads}
	w.last.stays = err != nil && now.Before(w.deadline) && w.last.wait.Continues(reads, err, &w.last.terms)
	w.last.queued = w.last.stays && api.ReasonOf(err) == api.ReasonClaimHeld && rules.StoresQueues(s.Format()) && s.Replica(w.store.ID()).Live()

	atFront := false
	switch {
	case stored && !w.last.queued:
		tx.DeleteWaiter(object, w.call.ID)
	case w.last.queued && !counts:
		w.last.joins = true
		atFront = w.join(tx, want.Terms)
	}
	if reads != tx && (changed || atFront || rules.Tentative(r.Record)) {
		r, changed, err = want.step(tx, w.uid, now)
	}
	if atFront && !changed && !rules.Tentative(r.Record) {
		tx.Touch(r, now)
	}
	w.last.refusal, w.last.preempts = err, want.preempts
	return r, changed, err
}

// join writes the call's record, and reports whether no other waits ahead of it.
func (w *waiter) join(tx *decide.Tx, terms rules.Terms) (atFront bool) {
	object := w.want.Object
	w.mayBeStored = true
	tx.Waiter(object, w.call.ID)
	member, _ := tx.Member(w.uid)
	tx.PutWaiter(object, w.call.ID, rules.NewWaiter(member, tx.Replica(w.store.ID()), terms))
	ahead, found := rules.FirstWaiter(tx.Snapshot().QueueAhead(object, terms.Priority, terms.Arrival))
	if found {
		tx.Waiter(object, ahead.ID)
		tx.Member(ahead.GetMemberUid())
		tx.Replica(ahead.GetReplica())
	}
	return !found
}

// arrival returns that of the call's ticket, or 0 if it has none that is good. A grant spends a ticket.
func (w *waiter) arrival(s *store.Snapshot, now time.Time) int64 {
	t := w.Ticket
	if t.Arrival == 0 || t.Epoch != s.Epoch() || now.Sub(t.Issued) > ticketLife {
		return 0
	}
	member, _ := s.Member(w.uid)
	spends := func(entry *store.Entry) bool {
		return entry != nil && entry.Revision > t.Arrival && rules.GrantedSince(w.records.AsStored(s, entry).Record, member, t.Issued)
	}
	for entry := range s.Entries(store.Query{Prefix: store.SlotPrefix(w.want.Object)}) {
		if spends(entry) {
			return 0
		}
	}
	if spends(s.Entry(store.ObjectKey(w.want.Object))) {
		return 0
	}
	return t.Arrival
}

// sleep returns when it is worth deciding again, or the wait is over.
func (w *waiter) sleep(ctx context.Context, result decide.Result) error {
	if w.last.joins {
		w.noteQueued(result)
	}
	var reads watch.ReadSet = w.last.reads
	w.last.reads.Replica(w.store.ID()) // Only a live replica can queue it.
	// A queued call leaves the object to the queue, which wakes only the one whose turn it is. A preemptor has no turn to wait for.
	if s := w.hub.Latest(); s != nil && w.last.queued && !w.want.Terms.Preempt {
		tx := s.Begin()
		tx.Member(w.uid)
		tx.Replica(w.store.ID())
		own, stored := tx.Waiter(w.want.Object, w.call.ID)
		counts := stored && rules.StillWaits(own)
		if s.Revision >= w.queuedAt && !counts {
			return nil
		}
		reads = tx
	}
	return limit.StandAside(ctx, func() error { return w.call.Await(ctx, reads, w.deadline) })
}

func (w *waiter) noteQueued(result decide.Result) {
	w.Ticket = Ticket{Epoch: result.Tx.Snapshot().Epoch(), Arrival: cmp.Or(w.last.terms.Arrival, result.Revision), Issued: time.Now()}
	if w.queuedAt == 0 && w.Queued != nil {
		w.Queued(w.Ticket)
	}
	w.queuedAt = result.Revision
	w.call.Queued()
}

// handedOver returns the claim if a release has granted it to this call. That was during the call, so no newer snapshot is needed.
func (w *waiter) handedOver() *tenurev1.Claim {
	s := w.hub.Latest()
	if s == nil || w.queuedAt == 0 || s.Revision <= w.queuedAt || w.want.Terms.Slots != 0 {
		return nil
	}
	tx := s.Begin()
	r := w.records.Load(tx, w.want.Object, time.Now())
	if _, stored := tx.Waiter(w.want.Object, w.call.ID); stored || r.HolderUid != w.uid || r.Unstored {
		return nil
	}
	w.mayBeStored = false
	return present.Claim(s, r)
}

func (w *waiter) leave(ctx context.Context) {
	w.call.Leave()
	if w.mayBeStored {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
		defer cancel()
		w.removeWaiters(ctx, []storedWaiter{{w.want.Object, w.call.ID}})
	}
}
