package rules

import (
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// Parties are the agents that a record names, and that cannot be deleted while it does. Either may be empty.
type Parties struct {
	Owner, Successor string
}

// Parties returns the agents that the record names.
func (r Record) Parties() Parties {
	return Parties{Owner: r.Agent, Successor: storeinfo.Successor(r.Record)}
}

// NewSince leaves out the agents that were named before, in either place.
func (p Parties) NewSince(before Parties) Parties {
	if p.Owner == before.Owner || p.Owner == before.Successor {
		p.Owner = ""
	}
	if p.Successor == before.Owner || p.Successor == before.Successor {
		p.Successor = ""
	}
	return p
}

// ChangesRoster reports whether storing a member changes anything that a rule
// reads from [View.Roster]. If the member is new, before is nil.
func ChangesRoster(before, after *storev1.Member) bool {
	return before == nil ||
		before.GetActivity() != after.GetActivity() ||
		before.GetReport().GetUnhealthy() != after.GetReport().GetUnhealthy() ||
		before.GetEvicted() != after.GetEvicted() ||
		before.GetPriority() != after.GetPriority() ||
		before.GetExternal() != after.GetExternal()
}
