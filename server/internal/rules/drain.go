package rules

import (
	"cmp"
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// timeToStop is how long a member gets to let go or to pause. It is never less than
// the TTL: by then a member that has heard nothing has stopped by its own clock.
func timeToStop(a *storev1.Agent, m *storev1.Member) time.Duration {
	return max(DrainTimeout(a), TTL(m))
}

// ShortestTimeout returns the shortest timeout among a member's drains and its pause, or 0 if it has none.
// Each keeps the timeout that it began with, which the agent's may differ from by now.
func ShortestTimeout(m *storev1.Member, shortestDrain time.Duration) time.Duration {
	switch m.GetActivity() {
	case tenurev1.Member_PAUSED:
		return 0
	case tenurev1.Member_PAUSING:
		pause := time.Duration(m.GetPauseTimeout()) * time.Millisecond
		return min(cmp.Or(shortestDrain, pause), pause)
	default:
		return shortestDrain
	}
}

// beginDrain asks a live holder to let go, unless it has been asked already.
func (r Record) beginDrain(v View, cause tenurev1.Claim_Reason, now time.Time) {
	if r.Drain != nil {
		return
	}
	holder, _ := v.Member(r.HolderUid)
	timeout := timeToStop(v.Agent(r.Agent), holder)
	r.Drain = &storev1.Drain{Cause: cause, Timeout: timeout.Milliseconds(), Deadline: now.Add(timeout).UnixMilli()}
	r.Reason = cause
}

// handOver is the one way to take an object from its holder. It lets choose name a
// successor, and installs that at once if there is no holder to wait for.
func (r Record) handOver(v View, cause tenurev1.Claim_Reason, now time.Time, choose func(*storev1.Drain)) {
	if r.HolderUid == "" {
		r.Drain = &storev1.Drain{}
		choose(r.Drain)
		r.endHold(cause, now)
		return
	}
	r.beginDrain(v, cause, now)
	choose(r.Drain)
	r.updateDrainReason()
}

// updateDrainReason sets the reason to whichever of the drain's causes will decide its successor.
func (r Record) updateDrainReason() {
	switch d := r.Drain; {
	case d.GetOrder().GetToAgent() != "":
		r.Reason = tenurev1.Claim_TRANSFERRED
	case d.GetPreemption() != nil:
		r.Reason = tenurev1.Claim_PREEMPTED
	case d.GetOrder() != nil:
		r.Reason = tenurev1.Claim_REVOKED
	default:
		r.Reason = d.GetCause()
	}
}

// endHold ends the hold for a reason, and installs the drain's successor if there is one.
func (r Record) endHold(reason tenurev1.Claim_Reason, now time.Time) {
	d := r.Drain
	r.Drain = nil
	order, p := d.GetOrder(), d.GetPreemption()
	if reason == tenurev1.Claim_DRAIN_TIMED_OUT && (order != nil || p != nil) {
		r.addHistory(reason, "", now) // The change that follows has the drain's cause as its reason.
	}
	switch {
	case order.GetToAgent() != "":
		r.Sticky = true
		r.giveTo(order.GetToAgent(), order.GetToMemberUid(), tenurev1.Claim_TRANSFERRED, order.GetActor(), now)
	case p != nil:
		if order != nil {
			r.addHistory(tenurev1.Claim_REVOKED, order.GetActor(), now)
		}
		r.Policy = nil
		r.setTerms(Terms{
			Sticky: p.GetSticky(), Source: p.GetSource(), Priority: p.GetPriority(), Config: p.Config,
			ShardKey: p.GetShardKey(), Weight: p.GetWeight(), ReserveFor: p.GetReserveFor(),
		})
		r.giveTo(p.GetAgent(), p.GetMemberUid(), tenurev1.Claim_PREEMPTED, "", now)
		r.next.askedBy = p.GetMemberUid()
	case order != nil:
		r.Sticky = false
		r.drop(tenurev1.Claim_REVOKED, order.GetActor(), now)
	default:
		r.drop(reason, "", now)
		r.next.rebalanced = d.GetCause() == tenurev1.Claim_REBALANCED
		if d != nil {
			r.next.forfeited, r.next.earned = d.Forfeited, d.EarnedConfigId
		}
	}
}

// TimeOut ends a drain that has lasted for its timeout. The caller checks that it has.
func TimeOut(r Record, now time.Time) (changed bool) {
	if r.Drain == nil {
		return false
	}
	r.endHold(tenurev1.Claim_DRAIN_TIMED_OUT, now)
	return true
}

// Successor returns who gets a draining claim, or nil if the hold will simply end.
func Successor(v View, r Record) *tenurev1.Claim_Successor {
	order, p := r.Drain.GetOrder(), r.Drain.GetPreemption()
	switch {
	case order.GetToAgent() != "":
		return &tenurev1.Claim_Successor{Agent: order.GetToAgent(), MemberUid: order.GetToMemberUid()}
	case p != nil:
		return &tenurev1.Claim_Successor{Agent: p.GetAgent(), MemberUid: p.GetMemberUid()}
	case r.Drain == nil:
		return nil
	}
	agent, endsDirectClaim := r.Agent, r.isDirect() && (order != nil || !r.Sticky)
	if r.Policy != nil || endsDirectClaim {
		winner, _ := r.winner(r.Drain.GetForfeited())
		if agent = winner.agent(); agent == "" {
			return nil
		}
	}
	if agent != r.Agent || endsDirectClaim {
		return &tenurev1.Claim_Successor{Agent: agent}
	}
	if r.misplaced(v) {
		return &tenurev1.Claim_Successor{Agent: agent, MemberUid: r.assignee(v).GetUid()}
	}
	return nil
}
