package store

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/tenure-cp/tenure/store/internal/backend"
)

// maxRenewals bounds those under way. After an election every member's is due at once. Queued in
// etcd, they would time out and be sent again, and hold up the reads that show etcd to be alive.
const maxRenewals = 128

// GrantLease starts a lease of whole seconds, and returns its ID.
func (s *Store) GrantLease(ctx context.Context, ttl time.Duration) (id int64, err error) {
	// A lease whose reply was lost has no key, and runs out by itself.
	err = retry(ctx, func(ctx context.Context) (err error) {
		id, err = s.etcd.Grant(ctx, 0, ttl)
		return err
	})
	return id, err
}

// RenewLease gives a lease its whole TTL again, or returns [ErrLeaseEnded]. It writes nothing.
func (s *Store) RenewLease(ctx context.Context, id int64) error {
	select {
	case s.renewals <- struct{}{}:
		defer func() { <-s.renewals }()
	case <-ctx.Done():
		return classify(ctx.Err())
	}
	return retry(ctx, func(ctx context.Context) error { return s.etcd.Renew(ctx, id) })
}

// EnsureLease renews a lease, or starts one with that ID if there is none. So a call
// that is repeated carries on from one that was given up. It needs an etcd that has a [Store.Term].
func (s *Store) EnsureLease(ctx context.Context, id int64, ttl time.Duration) error {
	if backend.InProcess(s.etcd.Etcd) {
		return errors.New("store: an etcd in this process chooses the IDs of its leases")
	}
	return retry(ctx, func(ctx context.Context) error {
		err := s.etcd.Renew(ctx, id)
		if errors.Is(err, rpctypes.ErrLeaseNotFound) {
			_, err = s.etcd.Grant(ctx, id, ttl)
		}
		return err
	})
}

// RevokeLease ends a lease, if it has not ended already.
func (s *Store) RevokeLease(ctx context.Context, id int64) error {
	err := classify(s.etcd.Revoke(ctx, id))
	if errors.Is(err, ErrLeaseEnded) {
		return nil
	}
	return err
}

// LeaseRemaining returns at most how long a lease lasts unless it is renewed.
func (s *Store) LeaseRemaining(ctx context.Context, id int64) (remaining time.Duration, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		left, err := s.etcd.TimeToLive(ctx, id)
		if err == nil {
			remaining = left + time.Second // etcd rounds down
		}
		return err
	})
	return remaining, err
}
