package store

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/store/internal/backend"
)

// electionTTL is how long a dead replica can stay elected.
const electionTTL = 2 * time.Second

// Campaign runs lead whenever this replica is the elected one, until ctx ends. The
// context that lead gets ends when it no longer is. Two replicas can briefly both
// lead, so the election may save work but must never decide a race.
func (s *Store) Campaign(ctx context.Context, lead func(context.Context)) {
	for ctx.Err() == nil && s.WaitReady(ctx) == nil {
		s.stand(ctx, lead)
		sleep(ctx, retryPause)
	}
}

// stand is a candidate for as long as one lease lasts and the replica is ready. One that is not
// ready may still reach etcd, but can do no work. The oldest candidate leads.
func (s *Store) stand(parent context.Context, lead func(context.Context)) {
	lease, err := s.GrantLease(parent, electionTTL)
	if errors.Is(err, ErrFull) {
		s.leadWhileFull(parent, lead)
	}
	if err != nil {
		sleep(parent, time.Second)
		return
	}
	var wg sync.WaitGroup
	ctx, cancel := context.WithCancel(parent)
	defer func() {
		cancel()
		wg.Wait()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), time.Second/2)
		defer cancel()
		_ = s.RevokeLease(ctx, lease) // It only spares the next replica a wait.
	}()

	key := electionDir + Key(strconv.FormatInt(lease, 16))
	if err := retry(ctx, func(ctx context.Context) error {
		_, err := s.etcd.Txn(ctx, backend.Do(backend.Put(s.etcd.path(key), nil, lease)))
		return err
	}); err != nil {
		return
	}
	wg.Go(func() {
		defer cancel()
		for sleep(ctx, electionTTL/4) && s.Ready() && s.RenewLease(ctx, lease) == nil { //nolint:revive // The condition does the work.
		}
	})
	for {
		snapshot, err := s.Snapshot(ctx)
		if err != nil {
			return
		}
		if snapshot.oldestCandidate() == key {
			lead(ctx)
			return
		}
		if !sleep(ctx, retryPause) {
			return
		}
	}
}

// leadWhileFull leads for as long as etcd is full and nobody is elected. A full etcd
// takes no candidates, yet it is the leader's work that makes room.
func (s *Store) leadWhileFull(parent context.Context, lead func(context.Context)) {
	needed := func() bool {
		snapshot := s.mirror.state.Load().snapshot
		return snapshot != nil && snapshot.oldestCandidate() == "" && s.Space().Alarmed
	}
	if !needed() {
		return
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	wg.Go(func() {
		defer cancel()
		for sleep(ctx, electionTTL/4) && needed() { //nolint:revive // The condition does the work.
		}
	})
	lead(ctx)
}

func (s *Snapshot) oldestCandidate() (oldest Key) {
	var since int64
	for key, revision := range scan(s.revisions, electionDir, "") {
		if oldest == "" || revision < since {
			oldest, since = key, revision
		}
	}
	return oldest
}
