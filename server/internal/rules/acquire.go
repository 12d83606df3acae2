package rules

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Terms are what a member asks of a new claim.
type Terms struct {
	Sticky     bool
	Source     string
	Priority   int32
	Config     []byte // nil keeps the object's config
	Preempt    bool
	ShardKey   string
	Weight     int32 // 0 means 1
	Slots      int32 // 0 asks for the object itself
	ReserveFor int64 // in milliseconds; it comes with Sticky

	// Waits says that the call may wait, and so ranks by its priority. Any other comes after all waiters.
	Waits bool
	// Arrival is the revision at which such a call first joined the queue, or 0.
	Arrival int64
}

// Acquire grants a settled record to a member. The holder asking again changes
// nothing, unless it is the first to name a source.
func Acquire(v View, r Record, uid string, terms Terms, now time.Time) (changed bool, err error) {
	m, err := claimingMember(v, uid)
	if err != nil {
		return false, err
	}
	durable := terms.Sticky || terms.Source != "" || r.Agent == m.GetAgent() && !terms.Preempt && (r.Sticky || r.Policy != nil)
	if err := checkShardKey(v, m.GetAgent(), terms.ShardKey, durable); err != nil {
		return false, err
	}
	holds := r.HolderUid == uid
	if !holds && m.GetActivity() != tenurev1.Member_ACTIVE {
		return false, paused(v, m, now)
	}
	if err := r.checkNoSlots(v); err != nil {
		return false, err
	}
	if !holds && terms.Preempt && r.yieldsTo(uid, terms) {
		if err := cmp.Or(r.checkSource(terms), r.checkCanRunOut(terms.ReserveFor)); err != nil {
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
		return false, r.heldError()
	}
	if err := r.checkSource(terms); err != nil {
		return false, err
	}
	if terms.Source != "" && r.ReserveFor != 0 {
		return false, api.Invalid("source", "cannot be given, because the claim on %s has \"reserveFor\"; update the claim to remove that first", r.Object)
	}
	if holds && Preempts(r, uid, terms) {
		formerKey := r.ShardKey
		r.Policy = nil // Nobody has to stop, so the grant goes on.
		r.setTerms(terms)
		r.addHistory(tenurev1.Claim_PREEMPTED, "", now)
		r.drainUnlessKeyIsHere(v, formerKey, now)
		return true, nil
	}
	if holds {
		return r.recordSource(terms.Source), nil
	}

	if err := r.checkTurn(v, m, terms); err != nil {
		return changed, err
	}
	if r.Agent == "" {
		r.Agent = m.GetAgent()
		r.setTerms(terms)
		changed = true
	}
	if err := r.checkNoOtherHolder(v, m); err != nil {
		if changed && !r.next.inHistory { // the agent owns it from now on, though another member will hold it
			r.giveTo(r.Agent, "", tenurev1.Claim_ASSIGNED, "", now)
		}
		return changed, err
	}
	r.recordSource(terms.Source)
	r.grant(m, tenurev1.Claim_ACQUIRED, now)
	return true, nil
}

// checkNoOtherHolder refuses a member of the owner if another one has the object, or is due to get it.
func (r Record) checkNoOtherHolder(v View, m *storev1.Member) error {
	if Sharded(v, r.Summary()) {
		if err := r.checkAssigned(v, m); err != nil {
			return err
		}
	}
	if r.HolderUid != "" {
		return r.heldError()
	}
	if next := r.dueHolder(v); next != nil && next.GetUid() != m.GetUid() {
		err := r.refusal(api.ReasonClaimHeld, "%s is passing to agent %q (member %q); wait for it, or ask for a transfer", r.Object, r.Agent, next.GetName())
		err.MemberName = next.GetName()
		return err
	}
	return nil
}

// claimingMember returns the member with this uid, if it is one that can hold claims.
func claimingMember(v View, uid string) (*storev1.Member, error) {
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

func (r Record) setTerms(terms Terms) {
	r.Sticky = terms.Sticky || r.Source != ""
	r.Priority = terms.Priority
	r.ShardKey, r.Weight, r.ReserveFor = terms.ShardKey, terms.Weight, terms.ReserveFor
	r.recordSource(terms.Source)
	r.Inherited = r.Config != nil // left by an earlier owner
	if terms.Config != nil {
		r.setOwnConfig(terms.Config)
	}
}

func (r Record) setOwnConfig(config []byte) {
	r.Config, r.ConfigId = config, ""
	r.Configured = true
	r.Inherited = false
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

func (r Record) heldError() error {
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
