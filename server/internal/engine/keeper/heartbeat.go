package keeper

import (
	"context"
	"errors"
	"fmt"
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Admission decides whether a candidate becomes a member. It writes neither the member nor its lease.
type Admission func(tx *decide.Tx, now time.Time) (admitted bool, err error)

// Begin stores a candidate with a lease, if it is admitted. Its caller must then [Keeper.Renew] the lease before it answers.
func (k *Keeper) Begin(ctx context.Context, candidate *storev1.Member, admit Admission) error {
	snapshot, err := k.decider.Latest(ctx)
	if err != nil {
		return err
	}
	if usesEtcdLeases(snapshot) {
		return k.beginEtcdLease(ctx, candidate, admit)
	}
	for {
		if err := k.awaitLive(ctx); err != nil {
			return err
		}
		err := k.decider.One(ctx, func(tx *decide.Tx, now time.Time) error {
			if admitted, err := admit(tx, now); !admitted {
				return err
			}
			if !tx.Replica(k.id).Live() {
				return errFenced
			}
			tx.PutMember(candidate)
			tx.PutLease(candidate.Uid, []string{k.id})
			tx.Hurry() // An agent's new members all write its reference key, so no two could share a group.
			return nil
		}).Err
		if !errors.Is(err, errFenced) {
			return err
		}
	}
}

// Renew makes a member live for its TTL from now on, and returns a snapshot that is at least as
// new as the call. It writes only if this replica is not yet one of the lease's keepers.
// The delay is 0, or from [Keeper.GatherDelay].
func (k *Keeper) Renew(ctx context.Context, uid string, delay time.Duration) (*store.Snapshot, error) {
	snapshot, err := k.decider.Latest(ctx)
	if err != nil {
		return nil, err
	}
	for {
		// The note comes before the fresh snapshot. An evicted member gets none, so that its lease runs out.
		// If the mirror has yet to see the member, it is noted in the next round.
		_, refusal := rules.LiveMember(snapshot, uid)
		noted := refusal == nil
		var leaving, etcdLease int64
		if noted {
			leaving = k.note(snapshot, uid)
			if etcdLease, err = k.renewEtcdLease(ctx, snapshot, uid); err != nil {
				return nil, err
			}
		}
		if snapshot, err = k.store.SyncWithin(ctx, delay); err != nil {
			return nil, err
		}
		member, refusal := rules.LiveMember(snapshot, uid)
		lease := snapshot.Lease(uid)
		switch {
		case refusal != nil:
			return nil, refusal
		case !noted:
		case lease.Attached():
			if member.LeaseId == etcdLease {
				return snapshot, nil
			}
		case rules.MayAnswer(lease, snapshot.Replica(k.id), leaving):
			return snapshot, nil
		default:
			if err := k.join(ctx, uid, leaving); err != nil {
				return nil, err
			}
		}
	}
}

// note is [notes.hear], except in format 1, where no review would ever forget the note.
func (k *Keeper) note(s *store.Snapshot, uid string) (leaving int64) {
	if usesEtcdLeases(s) {
		return 0
	}
	return k.notes.hear(uid)
}

// join writes what this replica needs before it may answer a member. If it has tried
// to leave and is still listed, it rewrites the lease, so that the earlier write must fail.
func (k *Keeper) join(ctx context.Context, uid string, leaving int64) error {
	err := k.awaitLive(ctx)
	if err == nil {
		err = k.decider.One(ctx, func(tx *decide.Tx, _ time.Time) error {
			lease, self := tx.Lease(uid), tx.Replica(k.id)
			if lease.Exists() && self.Live() && !rules.MayAnswer(lease, self, leaving) {
				tx.PutLease(uid, rules.WithKeeper(lease, k.id))
			}
			return nil
		}).Err
	}
	if errors.Is(err, store.ErrFull) {
		return fmt.Errorf("%w: it is out of space, so only a replica that has lately answered this member can do so again", store.ErrUnavailable)
	}
	return err
}
