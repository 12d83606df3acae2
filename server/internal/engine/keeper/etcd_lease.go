package keeper

import (
	"context"
	"errors"
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// This file is the way from format 1, in which a lease's key is attached to an etcd lease and has no keepers.
// A store stays in that format while it is shared with replicas that know no other.

func usesEtcdLeases(s *store.Snapshot) bool { return s.Format() == 1 }

// beginEtcdLease is [Keeper.Begin] in format 1. If the format is raised meanwhile, the lease is detached like any other.
func (k *Keeper) beginEtcdLease(ctx context.Context, candidate *storev1.Member, admit Admission) (err error) {
	candidate.LeaseTerm = k.store.Term() // Without it, an older replica would replace the lease.
	if candidate.LeaseId, err = k.store.GrantLease(ctx, rules.TTL(candidate)); err != nil {
		return err
	}
	// An etcd lease that gets no key runs out by itself.
	return k.decider.One(ctx, func(tx *decide.Tx, now time.Time) error {
		admitted, err := admit(tx, now)
		if admitted {
			tx.AttachMember(candidate)
		}
		return err
	}).Err
}

// renewEtcdLease renews the etcd lease that a member's key is attached to, and returns its ID. It
// returns 0 if there is none, or if etcd does not know it; a fresh snapshot then shows what became of it.
func (k *Keeper) renewEtcdLease(ctx context.Context, s *store.Snapshot, uid string) (id int64, err error) {
	if !s.Lease(uid).Attached() {
		return 0, nil
	}
	member, _ := s.Member(uid)
	err = k.store.RenewLease(ctx, member.LeaseId)
	if errors.Is(err, store.ErrLeaseEnded) {
		return 0, nil
	}
	return member.LeaseId, err
}

// detach takes over a lease from etcd, once the format has been raised. The etcd lease then runs out with no key.
func (k *Keeper) detach(tx *decide.Tx, uid string) {
	if tx.Lease(uid).Attached() && tx.Replica(k.id).Live() {
		tx.PutLease(uid, []string{k.id})
	}
}
