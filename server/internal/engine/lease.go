package engine

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// After etcd has elected a leader, every member needs a new lease at the same time. Without a bound, etcd would get so slow that
// heartbeats time out and are sent again, until no member is left.
const (
	maxLeaseMoves     = 64
	maxLeaseMoveDelay = time.Second
)

var errBusy = errors.New("more members need new leases than etcd can give at once")

// renew makes a member live for its TTL from now on, and returns a snapshot that is at
// least as new as the call.
//
// Only etcd's leader hears of a renewal. One that froze and was replaced has missed those
// since, and can revoke their leases as it wakes. So a renewal counts only if etcd has had one
// leader from the lease's grant until after the renewal. Otherwise the member needs a new lease.
func (e *Engine) renew(ctx context.Context, uid string) (*store.Snapshot, error) {
	snapshot, err := e.decider.Latest(ctx)
	var renewed int64 // the lease that this call has renewed, or 0
	for err == nil {
		if member, refusal := rules.LiveMember(snapshot, uid); refusal == nil && renewed == 0 {
			if err = e.store.RenewLease(ctx, member.LeaseId); err == nil {
				renewed = member.LeaseId
			} else if !errors.Is(err, store.ErrLeaseEnded) {
				break
			}
		}
		if snapshot, err = e.store.Sync(ctx); err != nil {
			break
		}
		switch member, refusal := rules.LiveMember(snapshot, uid); {
		case refusal != nil:
			return nil, refusal
		case member.LeaseId != renewed:
			renewed = 0 // The mirror was behind, or a former leader answered that it knows no such lease.
		case member.LeaseTerm >= e.store.Term():
			return snapshot, nil
		default:
			renewed, err = e.replaceLease(ctx, member)
			if errors.Is(err, errBusy) || errors.Is(err, store.ErrFull) {
				return snapshot, e.keepLease(ctx, member, err)
			}
		}
	}
	return nil, err
}

// replaceLease grants or renews a member's next lease, and moves the member to it unless it has died or moved
// meanwhile. The old lease is left to run out, which spares etcd a write while every member is moving.
func (e *Engine) replaceLease(ctx context.Context, old *storev1.Member) (renewed int64, err error) {
	select {
	case e.leaseMoves <- struct{}{}:
		defer func() { <-e.leaseMoves }()
	case <-time.After(min(rules.TTL(old)/10, maxLeaseMoveDelay)):
		return 0, errBusy
	}
	term := e.store.Term()
	lease := nextLease(old, term)
	if err := e.store.EnsureLease(ctx, lease, rules.TTL(old)); err != nil {
		return 0, err
	}
	o := e.decider.One(ctx, func(tx *decide.Tx, _ time.Time) error {
		if member, refusal := rules.LiveMember(tx, old.Uid); refusal == nil && member.LeaseId == old.LeaseId {
			member = proto.CloneOf(member)
			member.LeaseId, member.LeaseTerm = lease, term
			tx.AttachMember(member)
		}
		return nil
	})
	if errors.Is(o.Err, store.ErrLeaseEnded) {
		return 0, nil // The new lease ran out first.
	}
	return lease, o.Err
}

// keepLease leaves a member on its old lease, which is a smaller risk than ending every member at once.
// A move that was given up may yet commit, so the lease that it would bring is renewed too.
func (e *Engine) keepLease(ctx context.Context, m *storev1.Member, cause error) error {
	now := e.store.Term()
	if e.warnedTerm.Swap(now) != now {
		e.log.Warn("some members keep their leases from before etcd changed leader; if the former leader is frozen, kill it instead of resuming it", "cause", cause)
	}
	for term := m.LeaseTerm + 1; term <= now; term++ {
		if err := e.store.RenewLease(ctx, nextLease(m, term)); err != nil && !errors.Is(err, store.ErrLeaseEnded) {
			return err
		}
	}
	return nil
}

// nextLease returns the ID of the lease that a member moves to in a term. All replicas must agree on it.
func nextLease(m *storev1.Member, term uint64) int64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", m.Uid, term))
	return int64(binary.BigEndian.Uint64(sum[:])>>1 | 1) // etcd's IDs are positive
}
