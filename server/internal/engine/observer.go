package engine

import (
	"context"
	"errors"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/store"
)

// Observer hears of what an engine does. Any of its functions may be nil.
type Observer struct {
	// DrainTimedOut is called for each drain that this engine ends by its timeout.
	DrainTimedOut func()
	// Conflict is called for each refusal that counts as a conflict.
	Conflict func()
	// Preempted is called with the context of each acquire that takes an object from its owner. The outcome is
	// "" if the owner has lost it, CLAIM_DRAINING if it has yet to let go, and STORE_UNAVAILABLE if that is not known.
	Preempted func(ctx context.Context, object api.Object, by *storev1.Member, from string, outcome api.Reason)
}

// tellOfPreemption passes on what came of a member's acquire, if that takes an object from an agent.
func (e *Engine) tellOfPreemption(ctx context.Context, uid, from string, result decide.Result) {
	if from == "" || !result.Changed || result.Tx == nil || e.observer.Preempted == nil {
		return
	}
	var outcome api.Reason
	switch {
	case errors.Is(result.Err, store.ErrUnavailable) || result.Revision == 0 && ctx.Err() != nil:
		outcome = api.ReasonStoreUnavailable
	case result.Revision == 0:
		return
	case api.ReasonOf(result.Err) == api.ReasonClaimDraining:
		outcome = api.ReasonClaimDraining
	}
	member, _ := result.Tx.Snapshot().Member(uid)
	e.observer.Preempted(ctx, result.Record.Object, member, from, outcome)
}
