package agentclient

import (
	"fmt"
	"strings"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// DrainError is the cause of a claim's context when its holder is asked to let go. It
// matches [ErrDrained], and [ErrMemberPaused] too if a pause was the reason.
type DrainError struct {
	Object    Object
	Reason    tenurev1.Claim_Reason // such as TRANSFERRED, REVOKED, PREEMPTED, PAUSED or REBALANCED
	Successor Successor             // who was to get the object, if anyone; it can still change
	Deadline  time.Time             // about when the server stops waiting, by its own clock; zero if not known
}

// Error says why the holder must let go.
func (e *DrainError) Error() string {
	why := strings.ToLower(strings.ReplaceAll(e.Reason.String(), "_", " "))
	if e.Successor.Agent != "" {
		why += fmt.Sprintf(", for agent %q", e.Successor.Agent)
	}
	return fmt.Sprintf("%s is being handed over (%s); stop working on it and release it", e.Object, why)
}

// Is matches the errors that the type's comment names.
func (e *DrainError) Is(target error) bool {
	return target == ErrDrained || target == ErrMemberPaused && e.Reason == tenurev1.Claim_PAUSED
}

// The rest of this file needs the registration's lock.

// heedDrain acts on the server's word that a hold of this member is draining.
func (r *registration) heedDrain(s *slot, draining *tenurev1.Claim) {
	token := draining.GetToken()
	s.drained = max(s.drained, token)
	switch {
	case s.claim != nil && s.claim.token == token:
		next := draining.GetSuccessor()
		cause := &DrainError{Object: s.claim.Object(), Reason: draining.GetReason(), Successor: Successor{next.GetAgent(), next.GetMemberUid()}}
		if deadline := draining.GetDrainDeadline(); deadline != nil {
			cause.Deadline = deadline.AsTime()
		}
		s.claim.drain(cause)
	case s.current(token):
		// No caller has this grant. Spending its token keeps a reply that is still on its way from handing it out.
		r.dispatch(s.giveUp(token))
	}
}

// drain ends a live claim, and gives up its hold once its work has returned.
func (c *Claim) drain(cause *DrainError) {
	c.end(cause)
	c.startCountdown()
	if c.kept {
		c.slot.lingering = c
		c.registration.addBusy(1)
	} else {
		c.part(farewell{})
	}
}

// stopLingering ends the wait for a drained claim's Release, which has come or no longer matters.
func (r *registration) stopLingering(s *slot) {
	if s.lingering != nil {
		s.lingering = nil
		r.addBusy(-1)
	}
}

// lingeringError refuses an acquire that only this process's own Release can make way for.
func (r *registration) lingeringError(object Object) error {
	refusal := api.Errorf(api.ReasonClaimDraining, "%s is draining, and this member has not let go; call Release on the claim that has ended", object)
	refusal.Agent, refusal.MemberName = r.status.GetAgent(), r.status.GetName()
	return refusalOf(object, refusal)
}
