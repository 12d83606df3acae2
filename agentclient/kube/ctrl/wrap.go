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
		t := &turn{Guard: g, request: request, inner: inner}
		err := t.take(ctx)
		return t.result, err
	})
}

// turn is one request's way through a guard.
type turn struct {
	*Guard
	request reconcile.Request
	inner   reconcile.Reconciler
	sighting
	result reconcile.Result
}

func (t *turn) take(ctx context.Context) (err error) {
	t.sighting, err = t.look(ctx, t.request)
	if errors.Is(err, errOutOfReach) {
		// Its claim stays, since it may be for another of the agent's processes.
		log.FromContext(ctx).Info("Skipping the object", "reason", err.Error())
		return nil
	}
	if err != nil {
		return err
	}
	refused, stands := t.ledger.ask(t.request)
	ask := true
	switch interest := t.interestIn(t.sighting); {
	case interest != unwanted && stands:
		return nil
	case interest == stamped:
		ask, err = t.stampStands(ctx)
	case interest == unwanted && (t.object != nil || refused):
		// An absent object that nobody else was known to have is reconciled, as it would be with no guard.
		ask, err = t.oursAnyway(ctx)
	}
	if !ask {
		return err
	}
	began := false
	err = t.member.Do(ctx, t.objectFor(t.request), func(ctx context.Context, claim *agentclient.Claim) error {
		began = true
		t.noteHold(t.request, claim)
		t.ledger.answer(t.request, false)
		err := t.work(kube.WithClaim(context.WithValue(ctx, claimKey{}, claim), claim), claim)
		if cause := context.Cause(claim.Context()); err != nil && cause != nil && !errors.Is(cause, agentclient.ErrReleased) {
			log.FromContext(ctx).V(1).Info("The hold ended during a reconcile; the next holder goes on", "cause", cause, "error", err)
			return nil
		}
		return err
	}, t.acquire...)
	switch {
	case began:
		return err
	case errors.Is(err, agentclient.ErrClaimHeld), errors.Is(err, agentclient.ErrMemberPaused):
		t.wait(ctx, err.Error())
		return nil
	default:
		t.ledger.tell(t.request) // no answer came, so the next turn must ask again
		return ignoreStopped(err)
	}
}

func ignoreStopped(err error) error {
	if errors.Is(err, agentclient.ErrStopped) {
		return nil
	}
	return err
}

// wait leaves the object alone until the source has news of it.
func (t *turn) wait(ctx context.Context, reason string) {
	log.FromContext(ctx).V(1).Info("Waiting for the object", "reason", reason)
	t.cached.Delete(t.request)
	t.ledger.answer(t.request, true)
}

// pass leaves the object to others. It is remembered, so that its deletion is left to them too.
func (t *turn) pass() {
	t.ledger.answer(t.request, true)
	t.ledger.tell(t.request) // a change to the object may make it wanted
}

// work runs under the claim.
func (t *turn) work(ctx context.Context, claim *agentclient.Claim) (err error) {
	if t.object != nil {
		if ready, err := t.stamp(ctx, claim); !ready {
			return err
		}
	}
	t.result, err = t.inner.Reconcile(ctx, t.request)
	if err != nil && !errors.Is(err, reconcile.TerminalError(nil)) || err == nil && !t.result.IsZero() || t.inCache {
		return err
	}
	// The reconciler has done with an object that it could not find. It may have made one meanwhile.
	now, lookErr := t.look(ctx, t.request)
	if lookErr == nil && !now.inCache && (now.object == nil || t.object != nil) {
		lookErr = t.disown(ctx, claim)
	}
	if lookErr != nil {
		return lookErr // alone, since a terminal error beside it would stop the retry
	}
	return err
}

// stamp reports whether the reconciler may run. That waits for the cache to show the stamp, and so all that former holders wrote.
func (t *turn) stamp(ctx context.Context, claim *agentclient.Claim) (ready bool, err error) {
	version := t.object.GetResourceVersion()
	switch err := t.writeStamp(ctx); {
	case errors.Is(err, kube.ErrNotOurs):
		log.FromContext(ctx).Info("Leaving the object to others", "reason", err.Error())
		t.pass()
		return false, t.disown(ctx, claim)
	case err != nil && !apierrors.IsNotFound(err):
		return false, fmt.Errorf("stamp %s: %w", claim.Object(), err)
	case err != nil, t.object.GetResourceVersion() != version:
		t.cached.Delete(t.request)
		t.result.RequeueAfter = cacheDelay
		return false, nil
	case t.inCache:
		t.cached.Store(t.request, t.object.GetUID())
		return true, nil
	}
	// An object that has left the cache's selector is as good as deleted. One that has yet to arrive must not look so.
	if uid, _ := t.cached.Load(t.request); uid == t.object.GetUID() {
		return true, nil
	}
	t.result.RequeueAfter = uncachedDelay
	return false, nil
}

// writeStamp only rehearses the stamp in a dry run, with an empty patch that the fence judges in the same way.
func (t *turn) writeStamp(ctx context.Context) error {
	if !t.dryRun {
		return t.fence.Stamp(ctx, t.object)
	}
	scratch := t.object.DeepCopyObject().(client.Object)
	return t.client.Patch(ctx, scratch, client.RawPatch(types.MergePatchType, []byte("{}")))
}

func (t *turn) disown(ctx context.Context, claim *agentclient.Claim) error {
	t.cached.Delete(t.request)
	if claim.Policy() != (agentclient.PolicyName{}) {
		return nil // it ends when the object's reporter forgets it
	}
	return claim.Disown(ctx)
}
