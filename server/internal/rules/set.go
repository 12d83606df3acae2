package rules

import (
	"github.com/tenure-cp/tenure/api"
)

// nextSet returns the set that a policy or an agent is in after an apply, or nil for none. The apply keeps
// the stored set if it wants nil, and leaves it if it wants "". what names the policy or the agent.
func nextSet(stored string, wanted *string, what string) (*string, error) {
	set := stored
	if wanted != nil {
		set = *wanted
	}
	switch {
	case set == "":
		return nil, nil
	case stored != "" && stored != set:
		return nil, api.Errorf(api.ReasonSetMismatch, `%s belongs to the set %q, and not to %q; choose another name, or first apply it with set: ""`, what, stored, set)
	default:
		return &set, nil
	}
}

func errNotAdopted(what, set string) error {
	return api.Errorf(api.ReasonSetMismatch, "%s exists, and was not applied by the set %q; delete it, or choose another name", what, set)
}
