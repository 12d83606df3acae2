// Package election chooses the one replica that does the background work.
//
// Each replica that is ready writes a key with a short lease, and the one with the oldest key leads.
// A replica learns only some time later that its lease has run out, so two can briefly both lead.
// The election may therefore save work, but must never decide a race.
package election

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/keys"
	"github.com/tenure-cp/tenure/store/internal/lease"
	"github.com/tenure-cp/tenure/store/internal/space"
	"github.com/tenure-cp/tenure/store/internal/tables"
	"github.com/tenure-cp/tenure/store/internal/wait"
)

const (
	// ttl is how long a dead replica can stay elected.
	ttl           = 2 * time.Second
	renewInterval = ttl / 4
	resignTimeout = time.Second / 2
	noLeasePause  = time.Second
)

// Candidate is one replica's part in the election.
type Candidate struct {
	Keyspace etcd.Keyspace
	Leases   *lease.Client
	Gauge    *space.Gauge
	Value    []byte // of its key
	// Latest returns the mirror's tables, or nil if it is not ready. Await waits until it is.
	Latest func() *tables.Tables
	Await  func(context.Context) (*tables.Tables, error)
}

// Campaign runs lead whenever this replica is elected, until ctx ends.
func (c Candidate) Campaign(ctx context.Context, lead func(context.Context)) {
	for ctx.Err() == nil {
		if _, err := c.Await(ctx); err != nil {
			return
		}
		c.campaignOnce(ctx, lead)
		wait.Sleep(ctx, etcd.RetryPause)
	}
}

// campaignOnce is a candidate for as long as one lease lasts and the replica is
// ready. One that is not ready may still reach etcd, but can do no work.
func (c Candidate) campaignOnce(parent context.Context, lead func(context.Context)) {
	leaseID, err := c.Leases.Grant(parent, ttl)
	if errors.Is(err, etcd.ErrFull) {
		c.leadWhileFull(parent, lead)
	}
	if err != nil {
		wait.Sleep(parent, noLeasePause)
		return
	}
	defer c.resign(parent, leaseID)

	key := keys.ElectionDir + strconv.FormatInt(leaseID, 16)
	if err := etcd.Retry(parent, func(ctx context.Context) error {
		_, err := c.Keyspace.Txn(ctx, backend.Do(backend.Put(c.Keyspace.Path(key), c.Value, leaseID)))
		return err
	}); err != nil {
		return
	}
	stillCandidate := func(ctx context.Context) bool { return c.Latest() != nil && c.Leases.Renew(ctx, leaseID) == nil }
	runWhile(parent, stillCandidate, func(ctx context.Context) {
		if c.awaitTurn(ctx, key) {
			lead(ctx)
		}
	})
}

// awaitTurn waits until key is the oldest candidate's, and reports false if ctx ended first.
func (c Candidate) awaitTurn(ctx context.Context, key string) bool {
	for {
		latest, err := c.Await(ctx)
		if err != nil {
			return false
		}
		if Leader(latest) == key {
			return true
		}
		if !wait.Sleep(ctx, etcd.RetryPause) {
			return false
		}
	}
}

func (c Candidate) resign(ctx context.Context, leaseID int64) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resignTimeout)
	defer cancel()
	_ = c.Leases.Revoke(ctx, leaseID) // It only spares the next replica a wait.
}

// leadWhileFull leads for as long as etcd is full and nobody is elected. A full etcd
// takes no candidates, yet it is the leader's work that makes room.
func (c Candidate) leadWhileFull(ctx context.Context, lead func(context.Context)) {
	needed := func(context.Context) bool {
		latest := c.Latest()
		return latest != nil && Leader(latest) == "" && c.Gauge.Estimate().Alarmed
	}
	if needed(ctx) {
		runWhile(ctx, needed, lead)
	}
}

// runWhile runs work, and calls check every renewInterval meanwhile. The work's context ends once check reports false.
func runWhile(ctx context.Context, check func(context.Context) bool, work func(context.Context)) {
	var checking sync.WaitGroup
	defer checking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	checking.Go(func() {
		defer cancel()
		for wait.Sleep(ctx, renewInterval) {
			if !check(ctx) {
				return
			}
		}
	})
	work(ctx)
}

// Leader returns the key of the oldest candidate, or "" if there is none.
func Leader(t *tables.Tables) string {
	var oldest keys.Version
	t.Revisions.Ascend(keys.ElectionDir, func(key string, revision int64) bool {
		if !keys.In(keys.ElectionDir, key) {
			return false
		}
		if oldest.Key == "" || revision < oldest.Revision {
			oldest = keys.Version{Key: key, Revision: revision}
		}
		return true
	})
	return oldest.Key
}
