package keeper_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/store"
)

const (
	ttl = enginetest.TTL
	// moment is long enough for a keeper to notice anything.
	moment = time.Second
)

type replica = enginetest.Replica

var must = enginetest.Must

func heartbeat(t *testing.T, r *replica, uid string) error {
	_, err := r.Engine.Heartbeat(t.Context(), uid, nil, 0)
	return err
}

func wantUnanswered(t *testing.T, r *replica, uid string) {
	t.Helper()
	if err := heartbeat(t, r, uid); !errors.Is(err, store.ErrUnavailable) {
		t.Fatalf("the heartbeat got %v, want the store to be unavailable", err)
	}
}

// wantKeepers checks a lease as the first replica sees it.
func wantKeepers(t *testing.T, seenBy *replica, uid string, keepers ...*replica) {
	t.Helper()
	var want []string
	for _, r := range keepers {
		want = append(want, r.Store.ID())
	}
	if lease := seenBy.Snapshot().Lease(uid); !lease.Exists() || !slices.Equal(lease.Keepers, want) {
		t.Fatalf("the lease is %+v, want the keepers %q", lease, want)
	}
}

// wantEndAfter checks that a lease lasts for d from now, and not much longer. meanwhile is called as time passes.
func wantEndAfter(t *testing.T, r *replica, uid string, d time.Duration, meanwhile ...func()) {
	t.Helper()
	began := time.Now()
	for r.Snapshot().Live(uid) && time.Since(began) < 2*d {
		for _, f := range meanwhile {
			f()
		}
		time.Sleep(moment / 10)
	}
	if lasted := time.Since(began); lasted < d || lasted > d+moment {
		t.Fatalf("the lease lasted %s, want %s", lasted, d)
	}
}

// fence does one pass as the elected replica. No replica is in the election, so it suspects all others.
func fence(t *testing.T, elected *replica) {
	t.Helper()
	must(t, elected.Engine.Fence(t.Context(), elected.Snapshot()))
}
