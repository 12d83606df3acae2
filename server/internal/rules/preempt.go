package rules

import (
	"time"

	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// yieldsTo reports whether a member's terms outrank the claim, and any other preemptor's.
func (r Record) yieldsTo(uid string, terms Terms) bool {
	if rival := r.Drain.GetPreemption(); rival != nil && rival.GetMemberUid() != uid && terms.Priority <= rival.GetPriority() {
		return false
	}
	return r.Policy != nil || r.Agent != "" && terms.Priority > r.Priority
}

// Preempts reports whether an [Acquire] that changes a settled record does so by taking it from its owner,
// at once or after a drain. A member that repeats a request which stands does not.
func Preempts(r Record, uid string, terms Terms) bool {
	switch {
	case !terms.Preempt:
		return false
	case r.HolderUid == uid:
		return r.Policy != nil && r.Drain == nil
	default:
		return r.yieldsTo(uid, terms) && r.Drain.GetPreemption().GetMemberUid() != uid
	}
}

func (r Record) preempt(v View, m *storev1.Member, terms Terms, now time.Time) (changed bool) {
	request := &storev1.Preemption{
		MemberUid: m.GetUid(), Agent: m.GetAgent(), ActiveToken: m.GetActiveToken(),
		Sticky: terms.Sticky, Source: terms.Source, Priority: terms.Priority, Config: terms.Config,
		ShardKey: terms.ShardKey, Weight: terms.Weight, ReserveFor: terms.ReserveFor,
	}
	if proto.Equal(request, r.Drain.GetPreemption()) {
		return false
	}
	r.handOver(v, tenurev1.Claim_PREEMPTED, now, func(d *storev1.Drain) { d.Preemption = request })
	return true
}

// canStillGrant reports whether a request to preempt could still be granted.
func (r Record) canStillGrant(v View, p *storev1.Preemption) bool {
	m, live := v.Member(p.GetMemberUid())
	return live && mayHold(m) && m.GetActiveToken() == p.GetActiveToken() && r.takesSource(p.GetSource()) && r.checkCanRunOut(p.GetReserveFor()) == nil
}

// Cancel withdraws a member's request to preempt. The drain goes on, since the
// holder may have stopped already. A request that has succeeded is stored, so that
// the member sees that it has.
func Cancel(r Record, uid string) (changed bool) {
	if r.Drain.GetPreemption().GetMemberUid() != uid {
		return r.next.nextHolderUID == uid
	}
	r.Drain.Preemption = nil
	r.updateDrainReason()
	return true
}
