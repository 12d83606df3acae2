package rules

import (
	"bytes"

	"github.com/tenure-cp/tenure/api"
)

// Amendment is a change of terms. What is nil stays as it is.
type Amendment struct {
	Config   []byte
	Priority *int32
	Sticky   *bool
}

// Update lets the holder change a claim's terms. The token stays.
func Update(v View, r Record, uid string, token int64, a Amendment) (changed bool, err error) {
	if err := r.checkHolder(v, uid, token); err != nil {
		return false, err
	}
	if a.Sticky != nil && *a.Sticky != r.Sticky {
		if r.Source != "" {
			return false, api.Invalid("sticky", "cannot be turned off, because the claim on %s has the source %q; release it with \"disown\" instead",
				r.Object, r.Source)
		}
		r.Sticky = *a.Sticky
		changed = true
	}
	if a.Priority != nil && *a.Priority != r.Priority {
		r.Priority = *a.Priority
		changed = true
	}
	if a.Config != nil && (r.Config == nil || r.Inherited || !bytes.Equal(a.Config, r.Config)) {
		r.setOwnConfig(a.Config)
		changed = true
	}
	return changed, nil
}

// checkHolder refuses anyone but the holder of a direct claim that is not draining.
func (r Record) checkHolder(v View, uid string, token int64) error {
	if _, err := LiveMember(v, uid); err != nil {
		return err
	}
	if !r.heldBy(uid, token) {
		return r.refusal(api.ReasonStaleToken, "member %q does not hold %s with token %d; stop working on it, and acquire it again",
			uid, r.Object, token)
	}
	if r.Drain != nil {
		return r.refusal(api.ReasonClaimDraining, "%s is draining (%s); finish working on it, and release it", r.Object, r.Reason)
	}
	return r.checkDirect()
}

func (r Record) checkDirect() error {
	if r.Policy != nil {
		return r.refusal(api.ReasonPolicyOwned, "%s belongs to agent %q by policy %q; change the policy, or acquire the object with \"preempt\"",
			r.Object, r.Agent, api.PolicyNameFromProto(r.Policy))
	}
	return nil
}
