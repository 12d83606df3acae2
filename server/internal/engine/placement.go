package engine

import (
	"context"
	"time"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/server/internal/rules/placement"
	"github.com/tenure-cp/tenure/store"
)

// followTimeout is how long a call that has changed a roster waits for the placement to follow.
const followTimeout = time.Second

// HasPlacement reports whether an agent's shares are kept in a stored placement.
func HasPlacement(s *store.Snapshot, agent string) bool {
	return rules.StoresPlacements(s.Format()) && s.Agent(agent).GetMode() == tenurev1.Agent_SHARDED
}

// Rebalance stores an agent's next placement, if that differs from the last. The claims follow when they are rewritten.
//
// It is not guarded on the members or the weights. A placement that is out of date is safe, since a
// member that is not ready is granted nothing, and the next one corrects it.
func (e *Engine) Rebalance(ctx context.Context, agent string) error {
	return e.decider.One(ctx, func(tx *decide.Tx, now time.Time) error {
		s := tx.Snapshot()
		if !HasPlacement(s, agent) {
			return nil
		}
		last := tx.Placement(agent)
		if next := rules.NextPlacement(tx.Agent(agent), last, s.Roster(agent), s.Weights(agent), now); next != last {
			tx.PutPlacement(agent, next)
			tx.Hurry()
		}
		return nil
	}).Err
}

// FollowRoster is [Engine.Rebalance], if members have come or gone since the last placement. It lets a member use its
// share as soon as it has registered. The elected replica would do the same, so it gives up soon, and reports no error.
func (e *Engine) FollowRoster(ctx context.Context, agent string) {
	if !e.placementLags(agent) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, followTimeout)
	defer cancel()
	// Callers take turns, so that many members that join at once cause few placements.
	select {
	case e.following <- struct{}{}:
		defer func() { <-e.following }()
	case <-ctx.Done():
		return
	}
	if e.placementLags(agent) {
		_ = e.Rebalance(ctx, agent)
	}
}

func (e *Engine) placementLags(agent string) bool {
	s := e.hub.Latest()
	return s != nil && HasPlacement(s, agent) && !placement.Covers(s.Placement(agent), rules.ReadyNames(s, agent))
}
