package workload

import (
	"context"
	"fmt"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/test/internal/check"
)

// LeaseCount returns how many members' leases are in etcd, and at which revision.
type LeaseCount func(context.Context) (leases, revision int64, err error)

// Finish follows the death of all members. It waits until their leases have ended and the
// watchers have seen that, and notes each server's list of claims in run.
func Finish(ctx context.Context, run *check.Run, count LeaseCount, servers []*agentclient.Client) error {
	var last int64
	if err := Retry(ctx, func(ctx context.Context) error {
		leases, revision, err := count(ctx)
		if err == nil && leases > 0 {
			return fmt.Errorf("%d leases have outlived their members", leases)
		}
		last = revision
		return err
	}); err != nil {
		return err
	}
	for _, server := range servers {
		listed := check.Listing{}
		// FREE comes last, since a claim whose lapse is still being stored can only move that way.
		for _, state := range []tenurev1.Claim_State{tenurev1.Claim_STATE_UNSPECIFIED, tenurev1.Claim_FREE} {
			if err := Retry(ctx, func(ctx context.Context) error { return list(ctx, server, state, listed) }); err != nil {
				return err
			}
		}
		run.Listings = append(run.Listings, listed)
	}
	return Retry(ctx, func(context.Context) error {
		for _, w := range run.Watchers {
			if w.Through() < last {
				return fmt.Errorf("a watcher is stuck at revision %d of %d", w.Through(), last)
			}
		}
		return nil
	})
}

func list(ctx context.Context, server *agentclient.Client, state tenurev1.Claim_State, into check.Listing) error {
	for claim, err := range server.ListClaims(ctx, agentclient.ClaimFilter{State: state}) {
		if err != nil {
			return err
		}
		into[check.NameOf(claim.GetObject())] = claim
	}
	return nil
}
