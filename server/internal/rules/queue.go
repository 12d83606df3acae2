package rules

import (
	"iter"
	"slices"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// An object and its slots share one queue. It is in order of priority, and then of arrival.

// StillWaits reports whether a stored waiter counts. One that has stopped counting never does again.
func StillWaits(w storeinfo.Waiter) bool {
	return mayHold(w.Member) && w.Member.GetActiveToken() == w.GetActiveToken() && w.ReplicaNow.Revision == w.GetReplicaRevision()
}

// NewWaiter returns the record of a call that joins a queue.
func NewWaiter(m *storev1.Member, replica storeinfo.Replica, terms Terms) *storev1.Waiter {
	return &storev1.Waiter{
		MemberUid: m.GetUid(), Agent: m.GetAgent(), ActiveToken: m.GetActiveToken(), Replica: replica.ID, ReplicaRevision: replica.Revision,
		Arrival: terms.Arrival, Priority: terms.Priority, Slots: terms.Slots, Sticky: terms.Sticky, ReserveFor: terms.ReserveFor,
		HasOtherTerms: terms.Source != "" || terms.Config != nil || terms.ShardKey != "" || terms.Weight != 0,
	}
}

// FirstWaiter returns the first of some waiters that still waits, if there is one.
func FirstWaiter(waiters iter.Seq[storeinfo.Waiter]) (storeinfo.Waiter, bool) {
	for w := range waiters {
		if StillWaits(w) {
			return w, true
		}
	}
	return storeinfo.Waiter{}, false
}

// firstOfAgent returns the first of an agent's waiters that want a slot, or the object itself.
func firstOfAgent(v View, object api.Object, agent string, forSlot bool) (storeinfo.Waiter, bool) {
	for w := range v.Queue(object, agent) {
		if StillWaits(w) && (w.GetSlots() != 0) == forSlot {
			return w, true
		}
	}
	return storeinfo.Waiter{}, false
}

// checkTurn refuses a member an object with no holder, if a waiter comes first. Only its own agent's waiters compete for
// a RESERVED one. No waiter comes before a drain's successor, or before the member whose share an object is in.
func (r Record) checkTurn(v View, m *storev1.Member, terms Terms) error {
	if r.Object.Slot != 0 || r.HolderUid != "" || r.next.nextHolderUID != "" || r.Agent != "" && Sharded(v, r.Summary()) {
		return nil
	}
	return r.checkAhead(v, m, terms, r.Agent)
}

// checkAhead refuses a member unless it comes before all waiters, or before those of one agent that want the same.
func (r Record) checkAhead(v View, m *storev1.Member, terms Terms, agent string) error {
	forSlot := terms.Slots != 0
	first, found := FirstWaiter(v.Queue(r.Object, ""))
	if found && agent != "" {
		first, found = firstOfAgent(v, r.Object, agent, forSlot)
	}
	if !found || first.GetMemberUid() == m.GetUid() && (first.GetSlots() != 0) == forSlot || terms.ranksBefore(first) {
		return nil
	}
	err := api.Errorf(api.ReasonClaimHeld, "%s has a queue, in which agent %q (member %q) is next; wait for your turn", r.Object, first.GetAgent(), first.Member.GetName())
	err.Agent, err.MemberName = first.GetAgent(), first.Member.GetName()
	return err
}

func (t Terms) ranksBefore(w storeinfo.Waiter) bool {
	earlier := t.Arrival != 0 && t.Arrival < w.GetArrival()
	return t.Waits && (t.Priority > w.GetPriority() || t.Priority == w.GetPriority() && earlier)
}

// HandToNext grants a FREE object to the first waiter, if that needs nothing but what the queue stores.
// The write that ends one hold then begins the next. Any other waiter makes its own grant, once it is [Due].
func HandToNext(v View, r Record, hasRoom func(agent string) bool, now time.Time) (storeinfo.Waiter, bool) {
	w, found := FirstWaiter(v.Queue(r.Object, ""))
	if !found || r.Agent != "" || w.GetSlots() != 0 || w.GetHasOtherTerms() || !hasRoom(w.GetAgent()) {
		return w, false
	}
	if w.GetSticky() && v.Agent(w.GetAgent()).GetMode() == tenurev1.Agent_SHARDED {
		return w, false // it may be in another member's share
	}
	_, err := Acquire(v, r, w.GetMemberUid(), Terms{Sticky: w.GetSticky(), Priority: w.GetPriority(), ReserveFor: w.GetReserveFor()}, now)
	return w, err == nil
}

// Due returns the members whose waits for an object may be over: those that hold it or a slot of it, and those whose turn it is.
func Due(v View, r Record) (uids []string) {
	if r.HolderUid != "" {
		return []string{r.HolderUid}
	}
	add := func(w storeinfo.Waiter, found bool) {
		if found {
			uids = append(uids, w.GetMemberUid())
		}
	}
	var taken int32
	for slot := range TakenSlots(v, r.Object) {
		taken++
		if isHeld(slot) {
			uids = append(uids, slot.HolderUID)
		} else if isReserved(slot) {
			add(firstOfAgent(v, r.Object, slot.Agent, true))
		}
	}
	if r.Agent == "" {
		first, found := FirstWaiter(v.Queue(r.Object, ""))
		add(first, found && taken < max(first.GetSlots(), 1))
	} else if taken == 0 {
		add(firstOfAgent(v, r.Object, r.Agent, false))
	}
	return uids
}

// PlaceOf returns a member's place in an object's queue, from 1, or 0 if it does not wait.
func PlaceOf(v View, object api.Object, uid string) (place int32) {
	for w := range v.Queue(object, "") {
		if StillWaits(w) {
			place++
			if w.GetMemberUid() == uid {
				return place
			}
		}
	}
	return 0
}

// GrantedSince reports whether a record's history shows a grant to a member at or after a time. That spends the member's ticket.
func GrantedSince(r Record, m *storev1.Member, since time.Time) bool {
	return slices.ContainsFunc(r.History, func(c *storev1.Change) bool {
		return c.GetReason() == tenurev1.Claim_ACQUIRED && c.GetAgent() == m.GetAgent() && c.GetMemberName() == m.GetName() && c.GetTime() >= since.UnixMilli()
	})
}

// Anchors reports whether an object's record must stay, since slots or waiters rest on it.
func Anchors(v View, object api.Object) bool {
	if object.Slot != 0 {
		return false
	}
	_, waits := FirstWaiter(v.Queue(object, ""))
	return waits || HasSlotsTaken(v, object)
}
