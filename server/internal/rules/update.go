package rules

import (
	"bytes"
	"cmp"
	"time"

	"github.com/tenure-cp/tenure/api"
)

// Amendment is a change of terms. What is nil stays as it is.
type Amendment struct {
	Config     []byte
	Priority   *int32
	Sticky     *bool
	ShardKey   *string
	Weight     *int32
	ReserveFor *int64 // in milliseconds; unless it is 0, it comes with Sticky
}

// onlySharing reports whether it sets the key or the weight, and nothing that a policy decides.
func (a Amendment) onlySharing() bool {
	return (a.ShardKey != nil || a.Weight != nil) && a.Config == nil && a.Priority == nil && a.Sticky == nil && a.ReserveFor == nil
}

// Update lets the holder change a claim's terms. The token stays.
func Update(v View, r Record, uid string, token int64, a Amendment, now time.Time) (changed bool, err error) {
	if err := r.checkHolder(v, uid, token); err != nil {
		return false, err
	}
	if err := r.checkDirect(); err != nil && !a.onlySharing() {
		return false, err
	}
	if a.ShardKey != nil {
		durable := r.Policy != nil || *cmp.Or(a.Sticky, &r.Sticky)
		if err := checkShardKey(v, r.Agent, *a.ShardKey, durable); err != nil {
			return false, err
		}
	}
	if a.ReserveFor != nil && *a.ReserveFor != r.ReserveFor {
		if err := r.checkCanRunOut(*a.ReserveFor); err != nil {
			return false, err
		}
		r.ReserveFor = *a.ReserveFor
		changed = true
	}
	if a.Sticky != nil && *a.Sticky != r.Sticky {
		if r.Source != "" {
			return false, api.Invalid("sticky", "cannot be turned off, because the claim on %s has the source %q; release it with \"disown\" instead",
				r.Object, r.Source)
		}
		r.Sticky = *a.Sticky
		if !r.Sticky {
			r.ShardKey, r.ReserveFor = "", 0 // Only a sticky claim has those.
		}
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
	if a.Weight != nil && *a.Weight != r.Weight {
		r.Weight = *a.Weight
		changed = true
	}
	if formerKey := r.ShardKey; a.ShardKey != nil && *a.ShardKey != formerKey {
		r.ShardKey = *a.ShardKey
		r.drainUnlessKeyIsHere(v, formerKey, now)
		changed = true
	}
	return changed, nil
}

// checkHolder refuses anyone but the holder of a claim that is not draining.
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
	return nil
}

func (r Record) checkDirect() error {
	if r.Policy != nil {
		return r.refusal(api.ReasonPolicyOwned, "%s belongs to agent %q by policy %q; change the policy, or acquire the object with \"preempt\"",
			r.Object, r.Agent, api.PolicyNameFromProto(r.Policy))
	}
	return nil
}
