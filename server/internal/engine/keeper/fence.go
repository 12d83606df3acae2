package keeper

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// Fence does the elected replica's part. It fences the replicas that have gone from the election, removes each from a
// lease once it has been fenced for that member's TTL, and deletes its record when no lease lists it.
func (k *Keeper) Fence(ctx context.Context, s *store.Snapshot) error {
	var errs []error
	for _, replica := range s.Replicas() {
		switch {
		case replica.Fenced:
			errs = append(errs, k.removeFenced(ctx, s, replica))
		case replica.ID != k.id && !s.InElection(replica.ID):
			errs = append(errs, k.fenceMissing(ctx, replica))
		}
	}
	return errors.Join(errs...)
}

func (k *Keeper) fenceMissing(ctx context.Context, replica storeinfo.Replica) error {
	err := k.ifUnchanged(ctx, replica, func(tx *decide.Tx) { tx.PutReplica(replica.ID, &storev1.Replica{Fenced: true}) })
	if err == nil {
		k.log.Warn("a replica has stopped or lost etcd; its members have a TTL to reach another", "replica", replica.ID)
	}
	return err
}

func (k *Keeper) removeFenced(ctx context.Context, s *store.Snapshot, replica storeinfo.Replica) error {
	fencedFor, nextDue := k.fences.lastedFor(replica)
	listed := false
	var due []string
	shortest := api.MaxTTL
	for uid, lease := range s.Leases() {
		if !lease.Lists(replica.ID) {
			continue
		}
		if fencedFor < nextDue {
			return nil
		}
		listed = true
		shortest = min(shortest, ttlOf(s, uid))
		if fencedFor >= ttlOf(s, uid) {
			due = append(due, uid)
		}
	}
	k.fences.setNextDue(replica, shortest)
	if !listed {
		// No lease can come to list it either, since that write is guarded on a live record.
		return k.ifUnchanged(ctx, replica, func(tx *decide.Tx) { tx.DeleteReplica(replica.ID) })
	}
	return k.each(ctx, due, func(tx *decide.Tx, uid string) {
		lease := tx.Lease(uid)
		if tx.Replica(replica.ID) == replica && rules.MayLeave(lease, replica.ID, k.store.Space().Alarmed) {
			tx.PutLease(uid, rules.WithoutKeeper(lease, replica.ID))
		}
	})
}

// ifUnchanged commits a write only while a replica's record is as it was.
func (k *Keeper) ifUnchanged(ctx context.Context, replica storeinfo.Replica, write func(*decide.Tx)) error {
	return k.decider.One(ctx, func(tx *decide.Tx, _ time.Time) error {
		if tx.Replica(replica.ID) == replica {
			write(tx)
			tx.Hurry()
		}
		return nil
	}).Err
}

// fences say when this replica first saw each fenced record. Every replica keeps them, since any may be elected next.
type fences struct {
	clock *clock

	mu   sync.Mutex
	seen map[storeinfo.Replica]*fence // a record that is written again has another revision, and so starts again
}

type fence struct {
	since time.Duration // on the clock
	// nextDue is the shortest TTL among the leases that listed the replica at the last look. No lease can
	// come to list it while it is fenced, so until then there is no need to go through them all again.
	nextDue time.Duration
}

func (f *fences) review(replicas []storeinfo.Replica) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.seen, func(r storeinfo.Replica, _ *fence) bool { return !slices.Contains(replicas, r) })
	for _, r := range replicas {
		if _, known := f.seen[r]; r.Fenced && !known {
			f.seen[r] = &fence{since: f.clock.now()}
		}
	}
}

func (f *fences) lastedFor(r storeinfo.Replica) (lasted, nextDue time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if seen := f.seen[r]; seen != nil {
		return f.clock.now() - seen.since, seen.nextDue
	}
	return 0, 0
}

func (f *fences) setNextDue(r storeinfo.Replica, ttl time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if seen := f.seen[r]; seen != nil {
		seen.nextDue = ttl
	}
}
