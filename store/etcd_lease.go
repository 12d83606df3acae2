package store

import (
	"context"
	"time"
)

// GrantLease starts an etcd lease of whole seconds, and returns its ID.
func (s *Store) GrantLease(ctx context.Context, ttl time.Duration) (id int64, err error) {
	return s.leases.Grant(ctx, ttl)
}

// RenewLease gives a lease its whole TTL again, or returns [ErrLeaseEnded]. It writes nothing.
func (s *Store) RenewLease(ctx context.Context, id int64) error { return s.leases.Renew(ctx, id) }

// EnsureLease renews a lease, or starts one with that ID if there is none. So a call
// that is repeated carries on from one that was given up. It needs an etcd that has a [Store.Term].
func (s *Store) EnsureLease(ctx context.Context, id int64, ttl time.Duration) error {
	return s.leases.Ensure(ctx, id, ttl)
}

// RevokeLease ends a lease, if it has not ended already.
func (s *Store) RevokeLease(ctx context.Context, id int64) error { return s.leases.Revoke(ctx, id) }

// LeaseRemaining returns at most how long a lease lasts unless it is renewed.
func (s *Store) LeaseRemaining(ctx context.Context, id int64) (remaining time.Duration, err error) {
	return s.leases.Remaining(ctx, id)
}
