package rules

import (
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// Settle applies what has happened around a record since it was stored. Every read
// and every decision starts with it, so all of a member's holds end at the revision
// at which its lease does, however many there are and whenever they are rewritten.
//
// It grants nothing, since a token needs a write. That is left to [Place].
func Settle(v View, r Record, now time.Time) (changed bool) {
	if p := r.Drain.GetPreemption(); p != nil && !r.canStillGrant(v, p) {
		r.Drain.Preemption = nil
		r.updateDrainReason()
		changed = true
	}
	var holder *storev1.Member
	if r.HolderUid != "" {
		var live bool
		holder, live = v.Member(r.HolderUid)
		if !live {
			r.endHold(tenurev1.Claim_LEASE_ENDED, now)
		} else if holder.GetActivity() == tenurev1.Member_PAUSED {
			r.endHold(tenurev1.Claim_PAUSED, now)
		}
		changed = changed || r.HolderUid == ""
	}
	changed = r.match(v, objectChange{}, now) || changed
	switch {
	case r.State() != tenurev1.Claim_HELD:
		return changed
	case holder.GetActivity() == tenurev1.Member_PAUSING:
		r.beginDrain(v, tenurev1.Claim_PAUSED, now)
	case r.misplaced(v):
		r.beginDrain(v, tenurev1.Claim_REBALANCED, now)
	default:
		return changed
	}
	return true
}

// Place grants a settled record that has no holder to the member that is due to get
// it, if there is one. Every write ends with it, so a handover is one transaction.
func Place(v View, r Record, now time.Time) (granted bool) {
	if r.State() != tenurev1.Claim_RESERVED {
		return false
	}
	m := r.dueHolder(v)
	if m == nil || r.checkNoSlots(v) != nil {
		return false
	}
	reason := tenurev1.Claim_ASSIGNED
	if r.next.rebalanced {
		reason = tenurev1.Claim_REBALANCED
	}
	r.grant(m, reason, now)
	return true
}

// dueHolder returns the member that a record with no holder is meant for, or nil.
func (r Record) dueHolder(v View) *storev1.Member {
	if r.Object.Slot != 0 {
		return nil // Only an acquire grants a slot, since a member may have just one.
	}
	uid := r.next.nextHolderUID
	if Sharded(v, r.Summary()) {
		uid = r.assignee(v).GetUid()
		if r.keyHolderOtherThan(v, uid) != nil {
			return nil
		}
	}
	if uid == "" {
		return nil
	}
	m, live := v.Member(uid)
	// A member that does not know aspects would take one for the plain object.
	understood := r.Object.Aspect == "" || m.GetKnowsAspects() || uid == r.next.askedBy
	if live && m.GetAgent() == r.Agent && mayHold(m) && understood {
		return m
	}
	return nil
}

// Steady reports whether [Settle] is sure to leave a record alone, unless it is [Misplaced]
// or a change of policy has yet to reach it.
func Steady(v View, s storeinfo.Summary) bool {
	if s.HolderUID == "" {
		return true
	}
	holder, live := v.Member(s.HolderUID)
	return live && holder.GetActivity() == tenurev1.Member_ACTIVE && !s.Draining
}

// HoldsHaveEnded reports whether [Settle] ends every hold of a member, because it is dead or paused.
func HoldsHaveEnded(v View, uid string) bool {
	holder, live := v.Member(uid)
	return !live || holder.GetActivity() == tenurev1.Member_PAUSED
}

// Sweepable reports whether a settled record has been of no use since before cutoff.
func Sweepable(r Record, cutoff time.Time) bool {
	n := len(r.History)
	return r.Agent == "" && !r.Reported() && r.Facts.GetForgetTime() < cutoff.UnixMilli() &&
		(n == 0 || r.History[n-1].GetTime() < cutoff.UnixMilli())
}

// Tentative reports whether [Settle] has made a change that a later event could undo:
// it has let a preemptor in, who may die, or begun a drain, whose cause may pass. Such
// a record must be stored before anyone is told of it.
func Tentative(r Record) bool {
	return r.next.nextHolderUID != "" || r.Drain != nil && r.Drain.Revision == 0
}
