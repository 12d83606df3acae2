// Package decide makes decisions against the store: read, decide, commit, and on a
// conflict read and decide again.
//
// Every outcome is linearizable. One that writes is confirmed by its guards, and one
// that does not is made again on a snapshot that is known to be fresh.
package decide

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

const (
	// CallTimeout is how long a call may wait for etcd before it fails.
	CallTimeout = 8 * time.Second
	// readyGrace is how long a call waits at a replica that is not ready. It covers a
	// brief outage, and leaves the client time to try another replica.
	readyGrace = 500 * time.Millisecond
)

// Decider makes decisions. It keeps no state, and is safe for concurrent use.
type Decider struct {
	Store   *store.Store
	Records *read.Reader
	Quotas  rules.Quotas
	// DrainTimedOut, unless nil, is called for each drain that [Decider.Rewrite] ends by its timeout.
	DrainTimedOut func()
}

// Decision reads and writes through tx. It may be made several times, so it must
// overwrite what it leaves for its caller. Nothing is written if it returns an error.
type Decision func(i int, tx *Tx, now time.Time) error

// Outcome is what came of the last try at a decision.
type Outcome struct {
	Tx       *Tx   // nil if the store could not be read
	Revision int64 // of its writes, or 0
	Err      error

	tx Tx // what Tx points to, which saves an allocation for each decision
}

// One makes one decision.
func (d *Decider) One(ctx context.Context, decision func(tx *Tx, now time.Time) error) Outcome {
	return d.Each(ctx, 1, func(_ int, tx *Tx, now time.Time) error { return decision(tx, now) })[0]
}

// Each makes n decisions that succeed or fail each by itself.
//
// The first round reads the mirror as it is, which may lag behind etcd. That is safe for a decision that writes,
// because etcd checks its guards. A refusal or a read has no such check, so it is made again once the mirror has
// caught up with etcd. If the mirror turns out to have been up to date, the first answer stands.
func (d *Decider) Each(ctx context.Context, n int, decision Decision) []Outcome {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	outcomes, open := make([]Outcome, n), make([]int, n)
	for i := range open {
		open[i] = i
	}
	snapshot, err := d.Latest(ctx)
	fresh := false
	for err == nil {
		txs, writing := make([]*store.Tx, 0, len(open)), make([]int, 0, len(open))
		var unconfirmed []int
		withheld := false // a write waits for a fresh snapshot
		now := time.Now()
		for _, i := range open {
			o := &outcomes[i]
			*o = Outcome{Tx: &o.tx, tx: d.begin(snapshot)}
			o.Err = decision(i, o.Tx, now)
			writes := o.Err == nil && o.Tx.Writes()
			if writes && (fresh || !o.Tx.needsFresh) {
				txs = append(txs, o.Tx.inner)
				writing = append(writing, i)
			} else if !fresh {
				unconfirmed = append(unconfirmed, i)
				withheld = withheld || writes
			}
		}
		open = unconfirmed
		for j, result := range d.Store.Commit(ctx, txs...) {
			if i := writing[j]; errors.Is(result.Err, store.ErrConflict) {
				open = append(open, i)
			} else {
				outcomes[i].Revision, outcomes[i].Err = result.Revision, result.Err
			}
		}
		if len(open) == 0 {
			return outcomes
		}

		before := snapshot
		snapshot, err = d.Latest(ctx)
		if err == nil && (len(unconfirmed) > 0 || snapshot == before) {
			snapshot, err = d.Store.Sync(ctx)
			fresh = true
			if snapshot == before && len(open) == len(unconfirmed) && !withheld {
				return outcomes
			}
		}
		if err == nil && ctx.Err() != nil {
			err = fmt.Errorf("%w: %w", store.ErrUnavailable, ctx.Err())
		}
	}
	for _, i := range open {
		outcomes[i] = Outcome{Err: err}
	}
	return outcomes
}

// Latest returns the mirror's snapshot, which may lag behind etcd.
func (d *Decider) Latest(ctx context.Context) (*store.Snapshot, error) {
	if !d.Store.Ready() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, readyGrace)
		defer cancel()
	}
	return d.Store.Snapshot(ctx)
}

// Fresh returns a snapshot that is at least as new as the call.
func (d *Decider) Fresh(ctx context.Context) (*store.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	if _, err := d.Latest(ctx); err != nil {
		return nil, err
	}
	return d.Store.Sync(ctx)
}

// FirstError returns the first error among outcomes, or nil.
func FirstError(outcomes []Outcome) error {
	for i := range outcomes {
		if err := outcomes[i].Err; err != nil {
			return err
		}
	}
	return nil
}
