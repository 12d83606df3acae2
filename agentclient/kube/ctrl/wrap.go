package ctrl

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

var errUnwatched = errors.New("the controller does not watch its guard, and would miss objects that change hands; add WatchesRawSource(guard.Source())")

// Wrap returns a reconciler that calls inner only while this member holds the object, and has stamped
// it. The context that inner gets ends when the hold does, and a handover waits for inner to return.
//
// The hold outlasts the call. It ends once the object is gone and inner has
// reconciled that with no error and no requeue, unless the claim is a policy's.
func (g *Guard) Wrap(inner reconcile.Reconciler) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (result reconcile.Result, err error) {
		if !g.core.Started() {
			return result, reconcile.TerminalError(errUnwatched)
		}
		err = g.core.Do(ctx, request.NamespacedName, func(ctx context.Context) (finished bool, err error) {
			result, err = inner.Reconcile(ctx, request)
			return err == nil && result.IsZero() || errors.Is(err, reconcile.TerminalError(nil)), err
		})
		return result, err
	})
}
