package agentclient

import (
	"fmt"
	"strings"
	"time"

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

func newDrainError(object Object, draining *tenurev1.Claim) *DrainError {
	next := draining.GetSuccessor()
	cause := &DrainError{Object: object, Reason: draining.GetReason(), Successor: Successor{next.GetAgent(), next.GetMemberUid()}}
	if deadline := draining.GetDrainDeadline(); deadline != nil {
		cause.Deadline = deadline.AsTime()
	}
	return cause
}
