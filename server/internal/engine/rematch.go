package engine

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Re-matching does not rest between batches, since a caller waits for it. A few small
// batches in flight keep etcd busy, and other calls never queue behind more.
const (
	rematchBatch    = 240
	rematchInFlight = 3
)

// Rematch takes the policy changes that a snapshot shows as unfinished to every
// object. It can be interrupted, repeated, and run by two replicas at once.
func (e *Engine) Rematch(ctx context.Context, s *store.Snapshot) error {
	var versions []int64
	for _, region := range s.PolicySet().GetUnmatched() {
		versions = append(versions, region.Version)
	}
	for _, version := range slices.Compact(versions) {
		if err := e.rematch(ctx, s, version); err != nil {
			return err
		}
	}
	return nil
}

// rematch finishes one change. Every write since that change has been guarded on it,
// so only records that the snapshot has can have missed it.
func (e *Engine) rematch(ctx context.Context, s *store.Snapshot, version int64) error {
	regions, _ := rules.SplitRegions(s.PolicySet(), version)
	g, batchCtx := errgroup.WithContext(ctx)
	g.SetLimit(rematchInFlight)
	var batch []store.Key
	flush := func() {
		keys := batch
		batch = nil
		g.Go(func() error { return e.Rewrite(batchCtx, keys) })
	}
	now := time.Now()
	for entry := range read.ReportedIn(s, regions) {
		if batchCtx.Err() != nil {
			break
		}
		if e.records.Settled(s, entry, now).Unstored {
			batch = append(batch, entry.Key)
		}
		if len(batch) == rematchBatch {
			flush()
		}
	}
	flush()
	if err := g.Wait(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return e.decider.One(ctx, func(tx *decide.Tx, _ time.Time) error {
		if own, others := rules.SplitRegions(tx.PolicySet(), version); len(own) > 0 && tx.Snapshot().Epoch() == s.Epoch() {
			tx.PutPolicySet(&storev1.PolicySet{Version: tx.PolicySet().GetVersion(), Unmatched: others})
		}
		return nil
	}).Err
}

// awaitRematch returns a snapshot in which these changes have reached every object.
// If they move few, it does the work itself instead of waiting for the elected replica.
func (e *Engine) awaitRematch(ctx context.Context, versions []int64, moves int64, deadline time.Time) (*store.Snapshot, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	doItHere := moves <= rematchBatch
	for {
		s, err := e.decider.Fresh(ctx)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(versions, func(version int64) bool { return !rules.Reached(s.PolicySet(), version) })
		if i < 0 {
			return s, nil
		}
		if doItHere {
			doItHere = false
			err = e.rematch(ctx, s, versions[i])
		} else {
			tx := s.Begin()
			tx.PolicySet()
			err = e.hub.AwaitChange(ctx, tx, deadline)
		}
		if err != nil {
			return nil, err
		}
	}
}
