package ctrl

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
)

const (
	// cacheDelay is the wait for a stamp to reach the cache. Its event is often sooner, but predicates may hide that.
	cacheDelay = 100 * time.Millisecond
	// uncachedDelay is how often to look at a held object that the cache lacks, since no event will tell of its deletion.
	uncachedDelay = time.Minute
)

var errUnwatched = errors.New("the controller does not watch its guard, and would miss objects that change hands; add WatchesRawSource(guard.Source())")

// Wrap returns a reconciler that calls inner only while this member holds the object, and has stamped
// it. The context that inner gets ends when the hold does, and a handover waits for inner to return.
//
// The hold outlasts the call. It ends once the object is gone and inner has
// reconciled that with no error and no requeue, unless the claim is a policy's.
func (g *Guard) Wrap(inner reconcile.Reconciler) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		if !g.watched.Load() {
			return reconcile.Result{}, reconcile.TerminalError(errUnwatched)
		}
		c := &guardedCall{Guard: g, request: request, inner: inner}
		err := c.run(ctx)
		return c.result, err
	})
}

// guardedCall is one call of a wrapped reconciler. It goes through these steps, and may stop at each:
//
//  1. Read the object from Kubernetes (observe).
//  2. Decide whether to ask Tenure for it (shouldAsk).
//  3. Acquire it, or put it on the waitlist (acquireAndReconcile).
//  4. Stamp it, and wait for the cache to show the stamp (stamp).
//  5. Call the user's reconciler, and give up the claim if the object is gone (reconcileHeld).
type guardedCall struct {
	*Guard
	request reconcile.Request
	inner   reconcile.Reconciler
	observation
	result reconcile.Result
}

func (c *guardedCall) run(ctx context.Context) (err error) {
	c.observation, err = c.observe(ctx, c.request)
	if errors.Is(err, errUnreadable) {
		// Its claim stays, since it may be for another of the agent's processes.
		log.FromContext(ctx).Info("Skipping the object", "reason", err.Error())
		return nil
	}
	if err != nil {
		return err
	}
	ask, err := c.shouldAsk(ctx)
	if !ask {
		return err
	}
	return c.acquireAndReconcile(ctx)
}

func (c *guardedCall) acquireAndReconcile(ctx context.Context) error {
	began := false
	err := c.member.Do(ctx, c.objectFor(c.request), func(ctx context.Context, claim *agentclient.Claim) error {
		began = true
		c.noteHold(c.request, claim)
		c.waitlist.remove(c.request)
		err := c.reconcileHeld(kube.WithClaim(context.WithValue(ctx, claimKey{}, claim), claim), claim)
		if cause := context.Cause(claim.Context()); err != nil && cause != nil && !errors.Is(cause, agentclient.ErrReleased) {
			log.FromContext(ctx).V(1).Info("The hold ended during a reconcile; the next holder goes on", "cause", cause, "error", err)
			return nil
		}
		return err
	}, c.acquire...)
	switch {
	case began:
		return err
	case errors.Is(err, agentclient.ErrClaimHeld), errors.Is(err, agentclient.ErrMemberPaused):
		c.waitForChange(ctx, err.Error())
		return nil
	default:
		c.waitlist.noteChange(c.request) // no answer came, so the next reconcile must ask again
		return ignoreStopped(err)
	}
}

func ignoreStopped(err error) error {
	if errors.Is(err, agentclient.ErrStopped) {
		return nil
	}
	return err
}

// waitForChange leaves the object alone until the source sees its claim change.
func (c *guardedCall) waitForChange(ctx context.Context, reason string) {
	log.FromContext(ctx).V(1).Info("Waiting for the object", "reason", reason)
	c.cached.Delete(c.request)
	c.waitlist.noteRefusal(c.request)
}

// leaveToOthers skips the object. It stays on the waitlist, so that its deletion is left to others too.
func (c *guardedCall) leaveToOthers() {
	c.waitlist.noteRefusal(c.request)
	c.waitlist.noteChange(c.request) // a change to the object may make it wanted
}

// reconcileHeld runs the user's reconciler under the claim.
func (c *guardedCall) reconcileHeld(ctx context.Context, claim *agentclient.Claim) (err error) {
	if c.object != nil {
		if ready, err := c.stamp(ctx, claim); !ready {
			return err
		}
	}
	c.result, err = c.inner.Reconcile(ctx, c.request)
	retries := err != nil && !errors.Is(err, reconcile.TerminalError(nil))
	requeues := err == nil && !c.result.IsZero()
	if retries || requeues || c.inCache {
		return err
	}
	// The reconciler has finished with an object that it could not find. It may have made one meanwhile.
	now, disownErr := c.observe(ctx, c.request)
	if disownErr == nil && !now.inCache && (now.object == nil || c.object != nil) {
		disownErr = c.disown(ctx, claim)
	}
	if disownErr != nil {
		return disownErr // alone, since a terminal error beside it would stop the retry
	}
	return err
}

// stamp marks the object as this holder's, and reports whether the reconciler may run. A new stamp
// changes the object, so the request is requeued until the cache shows it. By then the cache also shows
// all that former holders wrote to the object, since the stamp fences out their later writes.
func (c *guardedCall) stamp(ctx context.Context, claim *agentclient.Claim) (ready bool, err error) {
	version := c.object.GetResourceVersion()
	switch err := c.writeStamp(ctx); {
	case errors.Is(err, kube.ErrNotOurs):
		log.FromContext(ctx).Info("Leaving the object to others", "reason", err.Error())
		c.leaveToOthers()
		return false, c.disown(ctx, claim)
	case err != nil && !apierrors.IsNotFound(err):
		return false, fmt.Errorf("stamp %s: %w", claim.Object(), err)
	case err != nil, c.object.GetResourceVersion() != version:
		c.cached.Delete(c.request)
		c.result.RequeueAfter = cacheDelay
		return false, nil
	case c.inCache:
		c.cached.Store(c.request, c.object.GetUID())
		return true, nil
	}
	// An object that has left the cache's selector is as good as deleted. One that has yet to arrive must not look so.
	if uid, _ := c.cached.Load(c.request); uid == c.object.GetUID() {
		return true, nil
	}
	c.result.RequeueAfter = uncachedDelay
	return false, nil
}

// writeStamp stamps the object. A dry run sends an empty patch instead, which the fence accepts or refuses in the same way.
func (c *guardedCall) writeStamp(ctx context.Context) error {
	if !c.dryRun {
		return c.fence.Stamp(ctx, c.object)
	}
	scratch := c.object.DeepCopyObject().(client.Object)
	return c.client.Patch(ctx, scratch, client.RawPatch(types.MergePatchType, []byte("{}")))
}

func (c *guardedCall) disown(ctx context.Context, claim *agentclient.Claim) error {
	c.cached.Delete(c.request)
	if claim.Policy() != (agentclient.PolicyName{}) {
		return nil // it ends when the object's reporter forgets it
	}
	return claim.Disown(ctx)
}
