package agentclient

import (
	"context"
	"fmt"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
)

// Release ends the claim's context, then gives up the hold. A sticky claim stays reserved for
// the agent. After a drain or a lost lease, it tells the member that the work has stopped. If the member has
// resumed the hold as a new claim, that one ends too. Releasing a claim that has ended in any other way does nothing.
//
// If ctx ends first, the member goes on trying in the background. While a [Member.Do] call runs
// on the claim, Release returns at once, and the hold is given up when that call returns.
func (c *Claim) Release(ctx context.Context) error { return c.giveUp(holds.Intent{}).wait(ctx) }

// Disown is like [Claim.Release], but frees a sticky claim too, so that policies may match the object
// again. A policy's claim stays reserved. If the claim has ended already,
// the agent may still own the object, and Disown returns the cause.
func (c *Claim) Disown(ctx context.Context) error {
	return c.giveUp(holds.Intent{Disown: true}).wait(ctx)
}

// BatchRelease releases any number of claims, as [Claim.Release] does, and returns the first error.
func (m *Member) BatchRelease(ctx context.Context, claims []*Claim) error {
	pending := make([]pendingRelease, len(claims))
	for i, c := range claims {
		pending[i] = c.giveUp(holds.Intent{})
	}
	for _, p := range pending {
		if err := p.wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// giveUp ends the claim and starts its release, without waiting for the server.
func (c *Claim) giveUp(intent holds.Intent) pendingRelease {
	t := c.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	next := t.applyLocked(&holds.ReleaseRequested{Hold: c.hold, Intent: intent})
	t.givenUp.fire()
	if intent.Plain() { // A transfer of an ended claim fails, and must not free the object instead.
		t.releaseInSuccessors(c.hold)
	}
	switch next.Step {
	case holds.Fail:
		ended := claimOf(next.Hold)
		return pendingRelease{err: intentFailed(intent, ended.Object(), ended.cause)}
	case holds.AwaitAnswer:
		return pendingRelease{intent: intent, lease: t.lease, release: next.Release}
	default:
		return pendingRelease{}
	}
}

// pendingRelease is what one caller of Release, Disown or Transfer waits for. If it has no release, err is the result.
type pendingRelease struct {
	intent  holds.Intent // the caller's, which need not be that of whoever began the release
	lease   *lease
	release *holds.Release
	err     error
}

func (p pendingRelease) wait(ctx context.Context) error {
	if p.release == nil {
		return p.err
	}
	select {
	case <-p.release.Done:
	case <-p.lease.ctx.Done():
	case <-ctx.Done():
	}
	select { // The answer is preferred to any other end.
	case <-p.release.Done:
		return p.release.Err
	default:
	}
	switch {
	case p.lease.ctx.Err() == nil:
		return ctx.Err()
	case !p.intent.Plain():
		return intentFailed(p.intent, p.release.Object(), context.Cause(p.lease.ctx))
	default:
		return nil // The hold ends with the lease, or is released when the member resumes.
	}
}

// intentFailed says that a hold ended before it could be disowned or transferred.
func intentFailed(intent holds.Intent, object Object, cause error) error {
	if intent.Disown {
		return fmt.Errorf("disown %s: %w", object, cause)
	}
	return fmt.Errorf("transfer %s: %w", object, cause)
}
