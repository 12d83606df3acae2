package keeper

import (
	"context"
	"fmt"
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/store"
)

const (
	// liveTimeout is how long a call waits for its replica to be live. It leaves the client time to try another.
	liveTimeout = time.Second
	livePoll    = 10 * time.Millisecond
)

var errFenced = fmt.Errorf("%w: this replica has yet to store that it is live", store.ErrUnavailable)

// becomeLive writes this replica's record, if it has none or has been fenced. So a wrong suspicion costs two writes, and no lease.
func (k *Keeper) becomeLive(ctx context.Context, s *store.Snapshot) error {
	if s.Replica(k.id).Live() {
		return nil
	}
	return k.decider.One(ctx, func(tx *decide.Tx, _ time.Time) error {
		if !tx.Replica(k.id).Live() {
			tx.PutReplica(k.id, &storev1.Replica{})
			tx.Hurry()
		}
		return nil
	}).Err
}

// awaitLive returns once the mirror shows this replica as live.
func (k *Keeper) awaitLive(ctx context.Context) error {
	began := time.Now()
	for {
		snapshot, err := k.decider.Latest(ctx)
		switch {
		case err != nil:
			return err
		case snapshot.Replica(k.id).Live():
			return nil
		case k.store.Space().Alarmed:
			return store.ErrFull
		case time.Since(began) >= liveTimeout || ctx.Err() != nil:
			return errFenced
		}
		select {
		case k.wake <- struct{}{}:
		default:
		}
		time.Sleep(livePoll)
	}
}
