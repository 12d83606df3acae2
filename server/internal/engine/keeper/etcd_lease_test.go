package keeper_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/memetcd"
)

func inFormat1(t *testing.T, test func(t *testing.T, r *replica)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, enginetest.StartOn(t, memetcd.New(memetcd.Config{}), store.Config{KeepFormat: true}, engine.Config{}))
	})
}

func TestFormat1GetsNothingThatOlderReplicasCannotRead(t *testing.T) {
	inFormat1(t, func(t *testing.T, r *replica) {
		uid, peer := r.Join("a"), r.Peer()
		before := r.Snapshot().Revision
		r.Link.ReplaceLeader()
		time.Sleep(ttl / 2)
		must(t, heartbeat(t, peer, uid))
		if s := r.Snapshot(); s.Revision != before || !s.Lease(uid).Attached() || len(s.Replicas()) > 0 {
			t.Errorf("revision %d became %d, with the lease %+v and the replicas %+v", before, s.Revision, s.Lease(uid), s.Replicas())
		}
		wantEndAfter(t, r, uid, ttl)
		enginetest.WantReason(t, heartbeat(t, r, uid), api.ReasonLeaseEnded)
	})
}

func TestMembersOutliveTheirEtcdLeasesOnceTheFormatIsRaised(t *testing.T) {
	inFormat1(t, func(t *testing.T, r *replica) {
		uid, silent := r.Join("a"), r.Join("b")
		claim, before := r.Acquire(uid, "web", rules.Terms{}), r.Snapshot()
		must(t, r.Store.RaiseFormat(t.Context()))
		for range 6 {
			time.Sleep(ttl / 3)
			must(t, heartbeat(t, r, uid))
		}
		wantKeepers(t, r, uid, r)
		after := r.Snapshot()
		if after.Format() != 2 || after.Epoch() != before.Epoch() || after.Live(silent) || r.Get("web").GetToken() != claim.GetToken() {
			t.Errorf("the format is %d, the silent member lives: %t, and the claim is %v", after.Format(), after.Live(silent), r.Get("web"))
		}
	})
}

func TestALateDetachCountsFromWhenItIsSeen(t *testing.T) {
	inFormat1(t, func(t *testing.T, r *replica) {
		uid, peer := r.Join("a"), r.Peer()
		must(t, r.Store.RaiseFormat(t.Context()))
		time.Sleep(moment)
		deliver := r.Link.LoseWritesFromNext()
		peer.Link.LoseWrites(true)
		must(t, heartbeat(t, r, uid))
		time.Sleep(ttl / 2)
		must(t, heartbeat(t, peer, uid)) // on the etcd lease
		if !deliver() {
			t.Fatal("the lease was not detached")
		}
		r.Link.LoseWrites(false)
		wantEndAfter(t, r, uid, ttl)
	})
}
