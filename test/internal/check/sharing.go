package check

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store"
)

// sharing is the part of the ledger for queues, slots and reservations. It follows etcd one revision at a time.
type sharing struct {
	inactive map[string]int64              // when each member was last stored as not ACTIVE
	replicas map[string]int64              // when each replica's record was last written
	queues   map[string]map[string]*waiter // by object, and then by key
	tickets  map[ticketOf]int64            // the earliest arrival that a member has had since its last grant
	slots    map[string][]string           // the names of each object's slots
	granted  []grant                       // in the revision that is being read

	reservedAt   map[string]int64 // since when each object has been stored as RESERVED
	reservations []reservation    // that have run out
}

func newSharing() sharing {
	return sharing{
		inactive: map[string]int64{}, replicas: map[string]int64{}, queues: map[string]map[string]*waiter{},
		tickets: map[ticketOf]int64{}, slots: map[string][]string{}, reservedAt: map[string]int64{},
	}
}

type waiter struct {
	*storev1.Waiter
	written, deleted int64
}

type ticketOf struct{ object, member string }

type grant struct {
	object  string
	record  *storev1.Record
	wasFree bool // nobody had a right to the object that would put them before the queue
}

type reservation struct {
	object       string
	began, ended int64
	length       time.Duration
}

func (l *ledger) enterWaiter(key string, kv *mvccpb.KeyValue) error {
	object := NameOf(store.Key(key[:strings.LastIndexByte(key, '/')]).Object().Proto())
	if kv.Version == 0 {
		l.queues[object][key].deleted = kv.ModRevision
		return nil
	}
	w := &waiter{Waiter: &storev1.Waiter{}, written: kv.ModRevision}
	if err := proto.Unmarshal(kv.Value, w.Waiter); err != nil {
		return err
	}
	w.Arrival = cmp.Or(w.Arrival, kv.ModRevision)
	if l.queues[object] == nil {
		l.queues[object] = map[string]*waiter{}
	}
	l.queues[object][key] = w
	ticket := ticketOf{object, w.MemberUid}
	l.tickets[ticket] = min(w.Arrival, cmp.Or(l.tickets[ticket], never))
	return nil
}

func (l *ledger) enterSharing(object string, before, r *storev1.Record, revision int64) {
	if whole := wholeOf(object); whole != object && !slices.Contains(l.slots[whole], object) {
		l.slots[whole] = append(l.slots[whole], object)
	}
	if r.GetHolderUid() != "" && r.GetToken() == 0 {
		kept := before.GetSticky() && before.GetAgent() == r.GetAgent() || before.GetDrain() != nil || r.GetFacts() != nil
		l.granted = append(l.granted, grant{object, r, r.GetReason() == tenurev1.Claim_ACQUIRED && !kept})
	}

	began, wasReserved := l.reservedAt[object]
	taken := r.GetReason() == tenurev1.Claim_ACQUIRED && r.GetAgent() != before.GetAgent()
	if wasReserved && (taken || r.GetReason() == tenurev1.Claim_RESERVATION_ENDED) {
		l.reservations = append(l.reservations, reservation{object, began, revision, time.Duration(before.GetReserveFor()) * time.Millisecond})
	}
	switch {
	case r.GetReserveFor() == 0 || r.GetHolderUid() != "":
		delete(l.reservedAt, object)
	case !wasReserved:
		l.reservedAt[object] = revision
	}
}

// checkGrants looks at the grants of a revision, once all of its writes are in the ledger.
func (l *ledger) checkGrants(revision int64, v Verdict) {
	for _, g := range l.granted {
		whole := wholeOf(g.object)
		taken := slices.DeleteFunc(slices.Clone(l.slots[whole]), func(slot string) bool { return !l.isTaken(slot) })
		if g.wasFree && whole != g.object && len(taken) > int(g.record.GetPriority()) {
			v.add(SlotLimit, g.object, "a grant with a limit of %d leaves %v taken at revision %d", g.record.GetPriority(), taken, revision)
		}
		if len(taken) > 0 && l.isHeld(whole) {
			v.add(SlotOrWhole, whole, "%s is held while %v are taken, at revision %d", whole, taken, revision)
		}
		if passed := l.overtakenBy(g, revision); passed != nil {
			v.add(NoOvertaking, g.object, "at revision %d, %s went to %s and not to the waiter %v", revision, g.object, g.record.GetHolderUid(), passed.Waiter)
		}
		l.spendTicket(whole, g.record.GetHolderUid())
	}
	l.granted = l.granted[:0]
}

func (l *ledger) isHeld(object string) bool {
	a := l.objects[object]
	return a != nil && a.last.GetHolderUid() != "" && l.ended(a.holds[len(a.holds)-1]) == never
}

func (l *ledger) isTaken(slot string) bool { return l.isHeld(slot) || l.objects[slot].last.GetSticky() }

// overtakenBy returns a waiter that should have come before a grant, or nil.
func (l *ledger) overtakenBy(g grant, revision int64) *waiter {
	whole, holder := wholeOf(g.object), g.record.GetHolderUid()
	queue := l.queues[whole]
	maps.DeleteFunc(queue, func(_ string, w *waiter) bool { return w.deleted != 0 && w.deleted < revision })
	priority, arrival := g.record.GetPriority(), cmp.Or(l.tickets[ticketOf{whole, holder}], never)
	for _, w := range queue {
		if w.MemberUid == holder { // Any of a member's calls can use the turn of another.
			priority = max(priority, w.Priority)
		}
	}
	for _, w := range queue {
		waits := w.written < revision && w.deleted == 0 && l.died[w.MemberUid] == 0 && l.inactive[w.MemberUid] < w.written && l.replicas[w.Replica] == w.ReplicaRevision
		if g.wasFree && waits && w.MemberUid != holder && (w.Priority > priority || w.Priority == priority && w.Arrival < arrival) {
			return w
		}
	}
	return nil
}

// spendTicket leaves a member only the places of its calls that are still in the queue.
func (l *ledger) spendTicket(object, member string) {
	ticket := ticketOf{object, member}
	delete(l.tickets, ticket)
	for _, w := range l.queues[object] {
		if w.MemberUid == member && w.deleted == 0 {
			l.tickets[ticket] = min(w.Arrival, cmp.Or(l.tickets[ticket], never))
		}
	}
}

func (l *ledger) checkReservations(v Verdict) {
	for _, r := range l.reservations {
		earliest, _ := l.window(r.began)
		_, latest := l.window(r.ended)
		if lasted := between(earliest, latest); lasted < r.length {
			v.add(FullReservation, r.object, "the reservation of %s from revision %d lasted at most %s of its %s", r.object, r.began, lasted, r.length)
		}
	}
}
