package engine

import (
	"context"
	"time"

	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// NeedsRewrite reports whether [Engine.Rewrite] would store a record.
func (e *Engine) NeedsRewrite(s *store.Snapshot, entry *store.Entry, now time.Time) bool {
	return e.decider.NeedsRewrite(s, entry, now)
}

// Rewrite stores what has become of these records, as [decide.Decider.Rewrite] does.
func (e *Engine) Rewrite(ctx context.Context, keys []store.Key) error {
	return e.decider.Rewrite(ctx, keys)
}

// Sweep removes the records that have been of no use since before cutoff.
func (e *Engine) Sweep(ctx context.Context, keys []store.Key, cutoff time.Time) error {
	return decide.FirstError(e.decider.Each(ctx, len(keys), func(i int, tx *decide.Tx, now time.Time) error {
		if r := tx.Load(keys[i].Object(), now); r.Revision != 0 && rules.Sweepable(r.Record, cutoff) && !rules.Anchors(tx, r.Object) {
			tx.DeleteRecord(r.Key)
		}
		return nil
	}))
}

// Fence removes missing replicas from leases, as [keeper.Keeper.Fence] does.
func (e *Engine) Fence(ctx context.Context, s *store.Snapshot) error { return e.keeper.Fence(ctx, s) }

// RecordDeaths notes when these members' leases ended, or forgets them if that was long ago.
func (e *Engine) RecordDeaths(ctx context.Context, uids []string) error {
	return decide.FirstError(e.decider.Each(ctx, len(uids), func(i int, tx *decide.Tx, now time.Time) error {
		m, live := memberToRewrite(tx, uids[i])
		if m == nil || live {
			return nil
		}
		if next := rules.RecordDeath(m, now); next == nil {
			tx.DeleteMember(m)
		} else if next != m {
			tx.PutMember(next)
		}
		return nil
	}))
}

// SweepConfigs removes the configs that no policy has and no object uses. Only a change
// of policy can bring one back into use, and that fails the guard.
func (e *Engine) SweepConfigs(ctx context.Context, _ *store.Snapshot) error {
	const perTransaction = 100
	for {
		o := e.decider.One(ctx, func(tx *decide.Tx, _ time.Time) error {
			if tx.PolicySet() == nil {
				return nil
			}
			s := tx.Snapshot()
			var records []storeinfo.Summary
			for _, count := range s.Tally() {
				records = append(records, count.Summary)
			}
			for _, id := range rules.UnusedConfigs(s.ConfigIDs(), e.records.Policies(s), records, perTransaction) {
				tx.DeleteConfig(id)
			}
			return nil
		})
		if o.Err != nil || o.Revision == 0 {
			return o.Err
		}
	}
}
