package rules

import "github.com/tenure-cp/tenure/api"

// Wait decides which refusals one acquire with `wait` sits out. Its zero value has seen none.
type Wait struct {
	// A restore hold ends a moment before the members that it paused are activated.
	// So a wait that began during one goes on for as long as its member stays paused.
	pausedByRestore bool
}

// Continues reports whether the acquire is worth trying again once something has changed.
// If so, it leaves the terms as they are to be asked for next.
func (w *Wait) Continues(v View, refusal error, terms *Terms) bool {
	reason := api.ReasonOf(refusal)
	w.pausedByRestore = reason == api.ReasonMemberPaused && (w.pausedByRestore || v.OnHold())
	if reason == api.ReasonClaimDraining {
		terms.Preempt = false // The request is stored. Making it again would undo a cancellation.
		return true
	}
	return reason == api.ReasonClaimHeld || w.pausedByRestore
}
