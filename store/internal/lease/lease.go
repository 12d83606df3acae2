// Package lease grants, renews and revokes etcd's leases, and retries the calls that are safe to repeat.
package lease

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/etcd"
)

// maxRenewals bounds those under way. After an election every member's is due at once. Queued in
// etcd, they would time out and be sent again, and delay the reads that show etcd to be alive.
const maxRenewals = 128

// Client makes one replica's calls on leases.
type Client struct {
	keyspace etcd.Keyspace
	renewals chan struct{} // one item for each that is under way
}

// NewClient returns a client with no call under way.
func NewClient(keyspace etcd.Keyspace) *Client {
	return &Client{keyspace: keyspace, renewals: make(chan struct{}, maxRenewals)}
}

// Grant starts a lease of whole seconds, and returns its ID.
func (c *Client) Grant(ctx context.Context, ttl time.Duration) (id int64, err error) {
	// A lease whose reply was lost has no key, and runs out by itself.
	err = etcd.Retry(ctx, func(ctx context.Context) (err error) {
		id, err = c.keyspace.Grant(ctx, 0, ttl)
		return err
	})
	return id, err
}

// Renew gives a lease its whole TTL again, or returns [etcd.ErrLeaseEnded]. It writes nothing.
func (c *Client) Renew(ctx context.Context, id int64) error {
	select {
	case c.renewals <- struct{}{}:
		defer func() { <-c.renewals }()
	case <-ctx.Done():
		return etcd.Classify(ctx.Err())
	}
	return etcd.Retry(ctx, func(ctx context.Context) error { return c.keyspace.Renew(ctx, id) })
}

// Ensure renews a lease, or starts one with that ID if there is none.
func (c *Client) Ensure(ctx context.Context, id int64, ttl time.Duration) error {
	if backend.InProcess(c.keyspace.Etcd) {
		return errors.New("store: an etcd in this process chooses the IDs of its leases")
	}
	return etcd.Retry(ctx, func(ctx context.Context) error {
		err := c.keyspace.Renew(ctx, id)
		if errors.Is(err, rpctypes.ErrLeaseNotFound) {
			_, err = c.keyspace.Grant(ctx, id, ttl)
		}
		return err
	})
}

// Revoke ends a lease, if it has not ended already.
func (c *Client) Revoke(ctx context.Context, id int64) error {
	err := etcd.Classify(c.keyspace.Revoke(ctx, id))
	if errors.Is(err, etcd.ErrLeaseEnded) {
		return nil
	}
	return err
}

// Remaining returns at most how long a lease lasts unless it is renewed.
func (c *Client) Remaining(ctx context.Context, id int64) (remaining time.Duration, err error) {
	err = etcd.Retry(ctx, func(ctx context.Context) error {
		left, err := c.keyspace.TimeToLive(ctx, id)
		if err == nil {
			remaining = left + time.Second // etcd rounds down
		}
		return err
	})
	return remaining, err
}
