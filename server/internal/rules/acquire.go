package rules

import (
	"fmt"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Terms are what a member asks of a new claim.
type Terms struct {
	Sticky   bool
	Source   string
	Priority int32
	Config   []byte // nil keeps the object's config
	Preempt  bool
}

// Acquire grants a settled record to a member. The holder asking again changes
// nothing, unless it is the first to name a source.
func Acquire(v View, r Record, uid string, terms Terms, now time.Time) (changed bool, err error) {
	m, err := claimant(v, uid)
	if err != nil {
		return false, err
	}
	holds := r.HolderUid == uid
	if !holds && m.GetActivity() != tenurev1.Member_ACTIVE {
		return false, paused(v, m, now)
	}
	if !holds && terms.Preempt && r.yieldsTo(uid, terms) {
		if err := r.checkSource(terms); err != nil {
			return false, err
		}
		changed = r.preempt(v, m, terms, now)
	}
	if r.Drain.GetPreemption().GetMemberUid() == uid {
		return changed, r.refusal(api.ReasonClaimDraining,
			"%s is draining from agent %q (member %q), and your request to preempt it stands; wait for it, or cancel the request",
			r.Object, r.Agent, r.HolderName)
	}
	if r.Agent != "" && r.Agent != m.GetAgent() {
		return false, r.held()
	}
	if err := r.checkSource(terms); err != nil {
		return false, err
	}
	if holds && terms.Preempt && r.Policy != nil && r.Drain == nil {
		r.Policy = nil // Nobody has to stop, so the grant goes on.
		r.setTerms(terms)
		r.note(tenurev1.Claim_PREEMPTED, "", now)
		return true, nil
	}
	if holds {
		return r.recordSource(terms.Source), nil
	}

	if r.Agent == "" {
		r.Agent, changed = m.GetAgent(), true
		r.setTerms(terms)
	}
	if err := r.checkTurn(v, m); err != nil {
		if changed && !r.next.arrived { // the agent owns it from now on, though another member will hold it
			r.arrive(r.Agent, "", tenurev1.Claim_ASSIGNED, "", now)
		}
		return changed, err
	}
	r.recordSource(terms.Source)
	r.grant(m, tenurev1.Claim_ACQUIRED, now)
	return true, nil
}

// checkTurn refuses a member of the owner if another one has the object, or is due to get it.
func (r Record) checkTurn(v View, m *storev1.Member) error {
	if Sharded(v, r.Summary()) {
		if assignee := Assignee(v, r.Agent, r.Object); assignee.GetUid() != m.GetUid() {
			return r.notAssigned(assignee)
		}
	}
	if r.HolderUid != "" {
		return r.held()
	}
	if heir := r.due(v); heir != nil && heir.GetUid() != m.GetUid() {
		err := r.refusal(api.ReasonClaimHeld, "%s is passing to agent %q (member %q); wait for it, or ask for a transfer", r.Object, r.Agent, heir.GetName())
		err.MemberName = heir.GetName()
		return err
	}
	return nil
}

// claimant returns the member with this uid, if it is one that can hold claims.
func claimant(v View, uid string) (*storev1.Member, error) {
	m, err := LiveMember(v, uid)
	if err == nil && m.GetExternal() {
		return nil, api.Invalid("memberUid", "names the external member %q, which cannot hold claims; register it without \"external\"", m.GetName())
	}
	return m, err
}

// mayHold reports whether a live member can be granted a claim.
func mayHold(m *storev1.Member) bool {
	return m.GetActivity() == tenurev1.Member_ACTIVE && !m.GetExternal() && !m.GetEvicted()
}

// Waitable reports whether a refusal of [Acquire] is one that `wait` sits out.
func Waitable(err error) bool {
	reason := api.ReasonOf(err)
	return reason == api.ReasonClaimHeld || reason == api.ReasonClaimDraining
}

// IsConflict reports whether a refusal of one of agent's members counts as a conflict.
func IsConflict(refusal *api.Error, agent string) bool {
	return refusal.Reason == api.ReasonSourceConflict || refusal.Reason == api.ReasonClaimHeld && refusal.Agent != agent
}

func (r Record) setTerms(terms Terms) {
	r.Sticky, r.Priority = terms.Sticky || r.Source != "", terms.Priority
	r.recordSource(terms.Source)
	if r.Inherited = r.Config != nil; terms.Config != nil {
		r.setOwnConfig(terms.Config)
	}
}

func (r Record) setOwnConfig(config []byte) {
	r.Config, r.ConfigId, r.Configured, r.Inherited = config, "", true, false
}

func (r Record) recordSource(source string) (changed bool) {
	if r.Source != "" || source == "" {
		return false
	}
	r.Source, r.Sticky = source, true
	return true
}

func (r Record) takesSource(source string) bool {
	return r.Source == "" || source == "" || source == r.Source
}

func (r Record) checkSource(terms Terms) error {
	if r.takesSource(terms.Source) {
		return nil
	}
	return r.refusal(api.ReasonSourceConflict,
		"%s is made from source %q, so it cannot also be made from %q; give one of them another target", r.Object, r.Source, terms.Source)
}

func (r Record) held() error {
	if r.Policy != nil {
		return r.refusal(api.ReasonClaimHeld, "%s belongs to agent %q by policy %q; change the policy, or acquire it with \"preempt\"",
			r.Object, r.Agent, api.PolicyNameFromProto(r.Policy))
	}
	if r.HolderUid == "" {
		return r.refusal(api.ReasonClaimHeld, "%s is reserved for agent %q; wait for it, or ask for a transfer", r.Object, r.Agent)
	}
	return r.refusal(api.ReasonClaimHeld, "%s is held by agent %q (member %q); wait for it, or ask for a transfer",
		r.Object, r.Agent, r.HolderName)
}

// refusal returns an error that says who is in the way.
func (r Record) refusal(reason api.Reason, format string, args ...any) *api.Error {
	return &api.Error{Reason: reason, Message: fmt.Sprintf(format, args...), Agent: r.Agent, MemberName: r.HolderName, Source: r.Source}
}
