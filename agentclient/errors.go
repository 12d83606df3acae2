package agentclient

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/status"

	"github.com/tenure-cp/tenure/agentclient/internal/failover"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
)

// Refusals and failures, for [errors.Is]. [errors.As] finds an [*api.Error] with the facts.
var (
	ErrInvalidArgument error = api.Errorf(api.ReasonInvalidArgument, "the request is malformed")
	ErrLimitExceeded   error = api.Errorf(api.ReasonLimitExceeded, "the request exceeds a limit")
	ErrClaimHeld       error = api.Errorf(api.ReasonClaimHeld, "another has the object")
	ErrClaimDraining   error = api.Errorf(api.ReasonClaimDraining, "the object is being handed over")
	ErrNotAssigned     error = api.Errorf(api.ReasonNotAssigned, "the object is another member's share")
	ErrMemberPaused    error = api.Errorf(api.ReasonMemberPaused, "the member is paused")
	ErrModeMismatch    error = api.Errorf(api.ReasonModeMismatch, "the agent has another mode")
	ErrEtagMismatch    error = api.Errorf(api.ReasonEtagMismatch, "the etag is no longer current; read again")
	ErrSourceConflict  error = api.Errorf(api.ReasonSourceConflict, "the object is made from another source")
	ErrPolicyOwned     error = api.Errorf(api.ReasonPolicyOwned, "a policy owns the object; change the policy, or take the object over")
	ErrStaleToken      error = api.Errorf(api.ReasonStaleToken, "the token is no longer current; acquire the object again")
	ErrLeaseEnded      error = api.Errorf(api.ReasonLeaseEnded, "the member's lease has ended; acquire the object again")
	ErrAgentInUse      error = api.Errorf(api.ReasonAgentInUse, "the agent has live members or claims")
	ErrSetMismatch     error = api.Errorf(api.ReasonSetMismatch, "the policy or the agent belongs to another set")
	ErrNotFound        error = api.Errorf(api.ReasonNotFound, "not found")
	ErrStoreFull       error = api.Errorf(api.ReasonStoreFull, "the store is full")
	ErrRateLimited     error = api.Errorf(api.ReasonRateLimited, "the caller is too fast, or the server too busy; try again later")
	ErrQuotaExceeded   error = api.Errorf(api.ReasonQuotaExceeded, "the agent or the server has reached a limit")
	ErrFormatTooOld    error = api.Errorf(api.ReasonFormatTooOld, "the store's format is too old for a field of the request")
	// ErrUnavailable says that no server, or no store behind one, answered. A write may have happened.
	ErrUnavailable error = api.Errorf(api.ReasonStoreUnavailable, "no server answered")
)

// ErrDrained is matched by the cause of a claim's context when its holder is asked to let go: a [*DrainError].
var ErrDrained = errors.New("the claim is being handed over")

// Ends that the process brought about itself.
var (
	// ErrReleased is the cause of a claim's context after Release, Disown or Transfer.
	ErrReleased = errors.New("the claim was released; acquire the object again")
	// ErrStopped is the cause of claims' contexts, and the error of calls, once [Member.Start] is ending.
	ErrStopped = errors.New("the member has stopped")
	// ErrClosed is the error of calls after [Client.Close].
	ErrClosed = failover.ErrClosed
)

// HeldError says who has an object that was asked for. It always matches [ErrClaimHeld], and
// also [ErrClaimDraining] during a handover, or [ErrNotAssigned] if it is another member's share.
type HeldError struct {
	Object     Object
	Agent      string // the owner
	MemberName string // the holder, or whose share it is; empty if the object is reserved

	refusal *api.Error
}

// Error names the owner and the next step.
func (e *HeldError) Error() string {
	if e.refusal == nil {
		return fmt.Sprintf("%s is owned by agent %q", e.Object, e.Agent)
	}
	return e.refusal.Message
}

// Is matches [ErrClaimHeld], whatever the reason of the refusal.
func (e *HeldError) Is(target error) bool { return target == ErrClaimHeld }

// Unwrap returns the server's refusal.
func (e *HeldError) Unwrap() error {
	if e.refusal == nil {
		return ErrClaimHeld
	}
	return e.refusal
}

// translate turns the error of a gRPC call into one that users can match.
func translate(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if refusal, ok := api.AsError(err); ok {
		return refusal
	}
	if !retry.Unanswered(err) {
		return err
	}
	if err := ended(ctx); err != nil {
		return err
	}
	return api.Errorf(api.ReasonStoreUnavailable, "no Tenure server answered (%s); check that one is running, and the endpoints",
		status.Convert(err).Message())
}

// refusalOf adds the object to a refusal that names its owner.
func refusalOf(object Object, err error) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok && namesOwner(refusal.Reason) {
		return &HeldError{Object: object, Agent: refusal.Agent, MemberName: refusal.MemberName, refusal: refusal}
	}
	return err
}

func namesOwner(reason api.Reason) bool {
	return reason == api.ReasonClaimHeld || reason == api.ReasonClaimDraining || reason == api.ReasonNotAssigned
}
