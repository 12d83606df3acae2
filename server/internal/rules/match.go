package rules

import (
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// objectChange is what a report has shown to be new about an object. It is zero for a match that no report caused.
type objectChange struct {
	newObject bool      // another object has taken the name, so the former one's policy has no right to keep it
	edited    bool      // by a user
	created   time.Time // if this is its first report, and that says when it was created
}

// winner returns the policy that should own the object if no direct claim does, and
// whether the present owner has lost its right to keep it.
func (r Record) winner(forfeited bool) (winner *policy, lost bool) {
	if !r.Reported() {
		return nil, true
	}
	object, set := r.Object.Canonical(), r.Facts.Labels
	owner := r.Policies.get(api.PolicyNameFromProto(r.Policy))
	if forfeited || owner.match(object, set) == nil {
		if best := r.Policies.best(object, set, false); best != nil {
			return best.policy, true
		}
		return nil, true
	}
	if best := r.Policies.best(object, set, true); best != nil && comparePolicies(best.policy.Policy, owner.Policy) < 0 {
		return best.policy, false
	}
	return owner, false
}

// match gives a record to the policy that should own it, and applies that policy's
// config if it is due. A live holder of another agent drains first.
//
// A report may come long before the drain that it causes has ended. So the drain keeps two things that only the
// report knew: whether the owning policy has forfeited its right to keep the object, and which lazy config a
// user's change has earned. The match that follows the drain reads them back.
func (r Record) match(v View, on objectChange, now time.Time) (changed bool) {
	if r.isDirect() || r.Policy == nil && !r.Reported() {
		return false
	}
	winner, lost := r.winner(on.newObject || r.next.forfeited || r.Drain.GetForfeited())
	earned := r.next.earned
	if r.Drain != nil {
		earned = r.Drain.EarnedConfigId
	}
	if winner != nil && on.activates(winner.Policy) {
		earned = &winner.ConfigId
	}
	reason := r.reasonFor(winner)

	if r.HolderUid != "" && winner.agent() != r.Agent {
		changed = r.Drain == nil || r.Drain.Forfeited != lost || r.Drain.EarnedConfigId != earned
		r.beginDrain(v, reason, now)
		r.Drain.Forfeited, r.Drain.EarnedConfigId = lost, earned
		return r.reviseCause(reason) || changed
	}
	changed = r.reviseCause(reason)
	if r.Drain.GetForfeited() {
		r.Drain.Forfeited = false
		changed = true
	}
	r.next.forfeited, r.next.earned = false, nil
	if winner == nil {
		return r.leaveUnowned(reason, now)
	}
	if name := NameOf(winner.Policy); name != api.PolicyNameFromProto(r.Policy) {
		r.Policy = name.Proto()
		changed = true
	}
	if winner.Agent != r.Agent {
		r.ShardKey, r.Weight = "", 0 // They were the former agent's.
		r.giveTo(winner.Agent, "", reason, "", now)
		changed = true
	}
	if r.configDue(winner.Policy, earned) {
		changed = r.applyConfig(winner.Policy) || changed
	}
	return changed
}

// reviseCause keeps the cause of a drain that the policies began in step with what they say now.
func (r Record) reviseCause(reason tenurev1.Claim_Reason) (changed bool) {
	switch r.Drain.GetCause() {
	case reason:
		return false
	case tenurev1.Claim_POLICY_MATCHED, tenurev1.Claim_NO_POLICY_MATCHES, tenurev1.Claim_FORGOTTEN:
		r.Drain.Cause = reason
		r.updateDrainReason()
		return true
	default:
		return false
	}
}

func (r Record) reasonFor(winner *policy) tenurev1.Claim_Reason {
	switch {
	case winner != nil:
		return tenurev1.Claim_POLICY_MATCHED
	case r.Reported():
		return tenurev1.Claim_NO_POLICY_MATCHES
	default:
		return tenurev1.Claim_FORGOTTEN
	}
}

// leaveUnowned ends a policy's claim that has no holder. The reason is set even if
// there was none, so that one filter lists every object that lacks an owner.
func (r Record) leaveUnowned(reason tenurev1.Claim_Reason, now time.Time) (changed bool) {
	changed = r.Policy != nil || r.Reason != reason
	r.Reason = reason
	if r.Policy != nil {
		r.Policy, r.Sticky = nil, false
		r.drop(reason, "", now)
	}
	return changed
}

// activates reports whether this is a user's change, which a lazy policy waits for.
func (on objectChange) activates(p *storev1.Policy) bool {
	return on.edited && (on.created.IsZero() || on.created.Unix() >= time.UnixMilli(p.GetConfigTime()).Unix())
}
