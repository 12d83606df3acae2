package agentclient

import (
	"context"
	"errors"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
)

// Do acquires the object if need be and calls fn, one call at a time for each object. The
// member keeps the hold afterwards, until a drain asks for it: then it lets go by itself, as soon
// as no call is running. Do returns the error of [Member.Acquire] or of fn.
//
// The context given to fn ends with ctx or with the claim. The member neither gives up the hold
// nor goes on after a lost lease until fn has returned, so use that context for all that fn waits on,
// calls to the member included. fn must not call Do for the same object.
func (m *Member) Do(ctx context.Context, object Object, fn func(context.Context, *Claim) error, options ...AcquireOption) error {
	for {
		claim, err := m.acquireOne(ctx, newWant(object, options))
		if err != nil {
			return err
		}
		if called, err := claim.Do(ctx, fn); called || err != nil {
			return err
		}
	}
}

// Do is [Member.Do] for this hold alone. If that ends before fn's turn, Do reports false, and does not acquire the object again.
func (c *Claim) Do(ctx context.Context, fn func(context.Context, *Claim) error) (called bool, err error) {
	if began, err := c.begin(ctx); !began {
		return false, err
	}
	return true, c.run(ctx, fn)
}

// begin waits until no other Do call runs on the object. It reports false if the claim has ended meanwhile.
func (c *Claim) begin(ctx context.Context) (bool, error) {
	t := c.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		next := t.applyLocked(&holds.WorkRequested{Hold: c.hold})
		switch next.Step {
		case holds.Run:
			t.running.add()
			return true, nil
		case holds.AwaitChange:
			if err := t.awaitChange(ctx, next.Key); err != nil {
				return false, err
			}
		default:
			return false, t.err()
		}
	}
}

func (c *Claim) run(ctx context.Context, fn func(context.Context, *Claim) error) (err error) {
	defer func() { // deferred, so that a panic that the caller recovers from does not block the object
		if releaseErr := c.finish(ctx); releaseErr != nil {
			err = errors.Join(err, releaseErr)
		}
	}()
	bounded, cancel := c.within(ctx)
	defer cancel()
	return fn(bounded, c)
}

// finish lets the next Do call run, and waits for a release that was asked for during this one.
func (c *Claim) finish(ctx context.Context) error {
	t := c.tracker
	defer t.running.done()
	next := t.apply(&holds.WorkReturned{Hold: c.hold})
	if next.Step != holds.AwaitAnswer {
		return nil
	}
	// A member that is stopping must not deregister ahead of a disown or a transfer, which would be lost.
	ctx, cancel := outlive(ctx, exitGrace)
	defer cancel()
	return pendingRelease{intent: next.Release.Intent, lease: t.lease, release: next.Release}.wait(ctx)
}
