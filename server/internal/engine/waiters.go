package engine

import (
	"context"
	"slices"
	"time"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

const waiterSweepInterval = 500 * time.Millisecond

type storedWaiter struct {
	object api.Object
	id     string
}

// sweepWaiters removes, until ctx ends, the records of calls that could not leave their queues.
// Every replica does that, since only it knows which of its own calls have ended.
func (e *Engine) sweepWaiters(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(waiterSweepInterval):
		}
		s := e.hub.Latest()
		if s == nil {
			continue
		}
		var ended []storedWaiter
		for key, w := range s.Waiters() {
			if e.hasEnded(w) {
				ended = append(ended, storedWaiter{key.Object(), w.ID})
			}
		}
		for batch := range slices.Chunk(ended, api.MaxBatchItems) {
			e.removeWaiters(ctx, batch)
		}
	}
}

func (e *Engine) hasEnded(w storeinfo.Waiter) bool {
	return !rules.StillWaits(w) || w.GetReplica() == e.store.ID() && !e.queues.Has(w.ID)
}

// removeWaiters reports no error, since the next sweep tries again.
func (e *Engine) removeWaiters(ctx context.Context, waiters []storedWaiter) {
	e.decider.Each(ctx, len(waiters), func(i int, tx *decide.Tx, _ time.Time) error {
		if w, stored := tx.Waiter(waiters[i].object, waiters[i].id); stored && e.hasEnded(w) {
			tx.DeleteWaiter(waiters[i].object, waiters[i].id)
		}
		return nil
	})
}
