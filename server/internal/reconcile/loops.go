package reconcile

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// lapse stores what has become of the claims of members that have died or paused,
// and of the requests to preempt that they had made.
func (r *Reconciler) lapse(ctx context.Context, s *store.Snapshot) error {
	// A dead member's share gets its next member first, so that each of its claims takes one write and not two.
	for _, agent := range shardedAgents(s) {
		r.cfg.Engine.FollowRoster(ctx, agent)
	}
	needsRewrite := func(entry *store.Entry) bool { return r.cfg.Engine.NeedsRewrite(s, entry, time.Now()) }
	return inBatches(ctx, keysOf(r.inRewritingOrder(mayHaveLapsed(s)), needsRewrite), r.cfg.Engine.Rewrite)
}

// mayHaveLapsed yields, each once, the records whose holder is not active, and those that are draining.
func mayHaveLapsed(s *store.Snapshot) iter.Seq[*store.Entry] {
	return func(yield func(*store.Entry) bool) {
		for uid := range s.Holders() {
			if rules.Steady(s, store.Summary{HolderUID: uid}) {
				continue
			}
			for entry := range s.Entries(store.Query{HolderUID: uid}) {
				if !entry.Summary().Draining && !yield(entry) {
					return
				}
			}
		}
		s.Draining()(yield)
	}
}

// inRewritingOrder puts the oldest records first if the store is short of room. etcd's file is in
// order of revision, so rewriting them in that order empties whole pages, which can be used again.
func (r *Reconciler) inRewritingOrder(entries iter.Seq[*store.Entry]) iter.Seq[*store.Entry] {
	if !rules.HalfUsed(r.cfg.Store.Space()) {
		return entries
	}
	return slices.Values(slices.SortedFunc(entries, func(a, b *store.Entry) int { return cmp.Compare(a.Revision, b.Revision) }))
}

// drain ends the drains that have timed out.
func (r *Reconciler) drain(ctx context.Context, s *store.Snapshot) error {
	now := time.Now()
	return inBatches(ctx, keysOf(s.Draining(), func(entry *store.Entry) bool { return entry.DrainOverdue(now) }), r.cfg.Engine.Rewrite)
}

// endReservations frees the claims that have been RESERVED for as long as they may.
func (r *Reconciler) endReservations(ctx context.Context, s *store.Snapshot) error {
	now := time.Now()
	if s.OnHold() {
		r.onHoldAt = now
	}
	// No member can acquire during a restore's hold, so that time does not count.
	sinceHold := func(e *store.Entry) bool { return now.Sub(r.onHoldAt).Milliseconds() >= s.Decode(e).GetReserveFor() }
	return inBatches(ctx, keysOf(s.OverdueReservations(now), sinceHold), r.cfg.Engine.Rewrite)
}

// arrange pauses and activates members after what no call brings: the end of a
// lease, of a freeze, or of the time that a member has to pause.
func (r *Reconciler) arrange(ctx context.Context, s *store.Snapshot) error {
	now := time.Now()
	for _, a := range s.Agents("") {
		if len(rules.Arrange(a, s.Roster(a.GetName()), s, now)) == 0 {
			continue
		}
		if _, err := r.cfg.Engine.Arrange(ctx, a.GetName()); err != nil {
			return err
		}
	}
	return nil
}

// recordDeaths notes when members died, and forgets those that died long ago.
func (r *Reconciler) recordDeaths(ctx context.Context, s *store.Snapshot) error {
	now := time.Now()
	return inBatches(ctx, func(yield func(string) bool) {
		for _, m := range s.Members("", "") {
			if !s.Live(m.GetUid()) && rules.RecordDeath(m, now) != m && !yield(m.GetUid()) {
				return
			}
		}
	}, r.cfg.Engine.RecordDeaths)
}

// sweep removes the FREE claims whose history has been kept for long enough.
func (r *Reconciler) sweep(ctx context.Context, s *store.Snapshot) error {
	retention := rules.FreeClaimRetention(r.cfg.Store.Space(), r.cfg.HistoryRetention)
	cutoff := time.Now().Add(-retention)
	unneeded := func(entry *store.Entry) bool { return !rules.Anchors(s, entry.Key.Object()) }
	return inBatches(ctx, keysOf(s.UnownedBefore(cutoff), unneeded), func(ctx context.Context, keys []store.Key) error {
		return r.cfg.Engine.Sweep(ctx, keys, cutoff)
	})
}

// expireConflicts removes the conflicts that have not come up for long.
func (r *Reconciler) expireConflicts(ctx context.Context, s *store.Snapshot) error {
	now := time.Now()
	return inBatches(ctx, func(yield func(store.Key) bool) {
		for key, c := range s.Conflicts("") {
			if rules.ConflictExpired(c, now) && !yield(key) {
				return
			}
		}
	}, r.cfg.Engine.ExpireConflicts)
}

// keysOf yields the keys of the entries that keep accepts, or of all if it is nil.
func keysOf(entries iter.Seq[*store.Entry], keep func(*store.Entry) bool) iter.Seq[store.Key] {
	return func(yield func(store.Key) bool) {
		for entry := range entries {
			if (keep == nil || keep(entry)) && !yield(entry.Key) {
				return
			}
		}
	}
}
