// Package keeper times members' leases.
//
// A lease is a record that lists its keepers: the replicas that have heard from the member within its TTL. The member
// lives while the record exists. A keeper that has heard nothing for a TTL leaves, and the last to leave deletes the
// record. A keeper that goes missing is fenced, and is removed a TTL after that.
//
// So the holder always stops first. It counts from when it sent its last answered heartbeat. The keeper that answered
// heard it later than that, and any fence came after the snapshot that the answer was given from. Either way a whole
// TTL passes before that keeper is removed. No step trusts etcd's timers, or compares two clocks.
package keeper

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

const (
	// tick is how often a keeper looks for silent members.
	tick = 200 * time.Millisecond
	// batchSize is how many leases are written at once, so that callers' writes get in between.
	batchSize = 500
)

// Keeper is one replica's part in timing leases.
type Keeper struct {
	id      string
	store   *store.Store
	decider *decide.Decider
	log     *slog.Logger

	clock  clock
	notes  notes
	fences fences
	prompt *rate.Limiter // of the heartbeats that do not wait for others
	wake   chan struct{} // a caller waits for this replica to be live
}

// New returns a keeper. It answers heartbeats and ends leases only while it runs.
func New(decider *decide.Decider, log *slog.Logger) *Keeper {
	k := &Keeper{id: decider.Store.ID(), store: decider.Store, decider: decider, log: log, prompt: newPromptHeartbeats(), wake: make(chan struct{}, 1)}
	k.notes = notes{clock: &k.clock, byUID: map[string]*note{}}
	k.fences = fences{clock: &k.clock, seen: map[storeinfo.Replica]*fence{}}
	return k
}

// Run keeps this replica live, and leaves the leases of silent members, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	failing := false
	for {
		err := k.pass(ctx)
		// The store says so itself when etcd is out of reach.
		if err != nil && !failing && !errors.Is(err, store.ErrUnavailable) {
			k.log.Warn("leases could not be written, and will be tried again", "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-k.wake:
		case <-time.After(tick):
		}
	}
}

func (k *Keeper) pass(ctx context.Context) error {
	snapshot, err := k.store.Sync(ctx)
	if err != nil {
		return err
	}
	k.clock.confirm()
	if usesEtcdLeases(snapshot) {
		return nil
	}
	k.fences.review(snapshot.Replicas())
	silent, attached := k.notes.review(snapshot, k.id)
	return errors.Join(k.becomeLive(ctx, snapshot), k.each(ctx, silent, k.leave), k.each(ctx, attached, k.detach))
}

// leave removes this replica from a lease, if the member is still silent.
func (k *Keeper) leave(tx *decide.Tx, uid string) {
	lease := tx.Lease(uid)
	if rules.MayLeave(lease, k.id, k.store.Space().Alarmed) && k.notes.beginLeaving(uid, lease.Revision) {
		tx.PutLease(uid, rules.WithoutKeeper(lease, k.id))
	}
}

// each makes a decision on each of these members' leases. It carries on past a batch
// that a full store refuses, since a later one may delete something.
func (k *Keeper) each(ctx context.Context, uids []string, decision func(tx *decide.Tx, uid string)) error {
	var refused error
	for batch := range slices.Chunk(uids, batchSize) {
		err := decide.FirstError(k.decider.Each(ctx, len(batch), func(i int, tx *decide.Tx, _ time.Time) error {
			decision(tx, batch[i])
			return nil
		}))
		if errors.Is(err, store.ErrFull) {
			refused = err
		} else if err != nil {
			return err
		}
	}
	return refused
}

// ttlOf returns the length of a live member's lease.
func ttlOf(s *store.Snapshot, uid string) time.Duration {
	member, _ := s.Member(uid)
	return rules.TTL(member)
}
