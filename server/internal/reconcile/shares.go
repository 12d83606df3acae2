package reconcile

import (
	"context"
	"errors"
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/server/internal/rules/placement"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// reviewInterval is how often a SHARDED agent's claims are gone through while they keep changing.
const reviewInterval = time.Second

func shardedAgents(s *store.Snapshot) (names []string) {
	for _, a := range s.Agents("") {
		if a.GetMode() == tenurev1.Agent_SHARDED {
			names = append(names, a.GetName())
		}
	}
	return names
}

// review is how a SHARDED agent stood when a loop last went through it.
type review struct {
	at        time.Time
	format    int32
	roster    store.RosterVersion
	placement *storev1.Placement
	claims    store.SharingVersion
	slots     int64 // a claim may be waiting for its slots to end
}

// outdates reports whether there may be work that there was not at an earlier review.
func (r review) outdates(last review) bool {
	return r.format != last.format || r.roster != last.roster || r.placement != last.placement ||
		placement.WaitEnds(r.placement, last.at, r.at) || (r.claims != last.claims || r.slots != last.slots) && r.at.Sub(last.at) >= reviewInterval
}

// whenSharesChange returns a pass that does work for each SHARDED agent that has changed since that last succeeded.
func whenSharesChange(work func(ctx context.Context, s *store.Snapshot, agent string) error) pass {
	var done map[string]review
	return func(ctx context.Context, s *store.Snapshot) error {
		var errs []error
		reviews := map[string]review{}
		for _, agent := range shardedAgents(s) {
			reviews[agent] = done[agent]
			now := review{
				at: time.Now(), format: s.Format(), roster: s.RosterVersion(agent), placement: s.Placement(agent),
				claims: s.SharingVersion(agent), slots: s.SlotRevision,
			}
			if !now.outdates(done[agent]) {
				continue
			}
			if err := work(ctx, s, agent); err != nil {
				errs = append(errs, err)
			} else {
				reviews[agent] = now
			}
		}
		done = reviews
		return errors.Join(errs...)
	}
}

// newPlacementPass returns a pass that keeps the placements in step with the members, the weights and the time.
func (r *Reconciler) newPlacementPass() pass {
	return whenSharesChange(func(ctx context.Context, s *store.Snapshot, agent string) error {
		if !engine.HasPlacement(s, agent) {
			return nil
		}
		return r.cfg.Engine.Rebalance(ctx, agent)
	})
}

// newShardPass returns a pass that drains or grants the claims that are not with the member whose share they are.
func (r *Reconciler) newShardPass() pass {
	return whenSharesChange(func(ctx context.Context, s *store.Snapshot, agent string) error {
		return inBatches(ctx, keysOf(s.Entries(store.Query{Agent: agent}), misplacedIn(s, agent)), r.cfg.Engine.Rewrite)
	})
}

// misplacedIn returns a test for an agent's claims. Those of one bucket nearly always have one holder, and so one answer.
func misplacedIn(s *store.Snapshot, agent string) func(*store.Entry) bool {
	type answer struct {
		known, isAspect, misplaced bool
		holderUID                  string
	}
	answers := make([]answer, storeinfo.Buckets)
	return func(entry *store.Entry) bool {
		summary := entry.Summary()
		if summary.Draining || summary.Agent != agent || !storeinfo.Durable(summary) {
			return false
		}
		last := &answers[entry.Bucket()]
		if !last.known || last.holderUID != summary.HolderUID || last.isAspect != entry.IsAspect() {
			*last = answer{known: true, isAspect: entry.IsAspect(), holderUID: summary.HolderUID}
			last.misplaced = rules.Misplaced(s, summary, entry.Bucket(), entry.IsAspect())
		}
		return last.misplaced
	}
}
