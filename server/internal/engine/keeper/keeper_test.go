package keeper_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/memetcd"
)

func TestHeartbeatsWriteNothingAndSilenceEndsALease(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *replica) {
		uid := r.Join("a")
		before := r.Snapshot().Revision
		for range 5 {
			time.Sleep(ttl / 2)
			must(t, heartbeat(t, r, uid))
		}
		if after := r.Snapshot().Revision; after != before {
			t.Errorf("heartbeats took etcd from revision %d to %d", before, after)
		}
		wantEndAfter(t, r, uid, ttl)
		enginetest.WantReason(t, heartbeat(t, r, uid), api.ReasonLeaseEnded)
	})
}

func TestAFleetsHeartbeatsShareTheirQuestionsToEtcd(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *replica) {
		const heartbeats = 5000
		uid, before := r.Join("a"), r.Link.Reads()
		r.Link.DelayReads(time.Millisecond / 2)
		var calls sync.WaitGroup
		for range heartbeats {
			time.Sleep(time.Millisecond)
			calls.Go(func() {
				if err := heartbeat(t, r, uid); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		if reads := r.Link.Reads() - before; reads > heartbeats/10 {
			t.Errorf("%d heartbeats cost %d reads", heartbeats, reads)
		}
	})
}

func TestOnlyAReplicaWithManyHeartbeatsSaysThatItIsBusy(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *replica) {
		uid := r.Join("a")
		var busy []bool
		for range 102 {
			reply, err := r.Engine.Heartbeat(t.Context(), uid, nil, 0)
			must(t, err)
			busy = append(busy, reply.GetBusy())
		}
		if first := slices.Index(busy, true); first != 100 {
			t.Errorf("the first reply to say so is number %d, want 100", first)
		}
	})
}

func TestTheLastKeeperToLeaveEndsALease(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, first *replica) {
		uid, second := first.Join("a"), first.Peer()
		time.Sleep(ttl / 2)
		must(t, heartbeat(t, second, uid))
		wantKeepers(t, first, uid, first, second)
		time.Sleep(ttl/2 + moment)
		wantKeepers(t, first, uid, second)
		wantEndAfter(t, first, uid, ttl/2-moment)
	})
}

func TestAChangeOfKeepersDisturbsNoDecision(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *replica) {
		uid, peer := r.Join("a"), r.Peer()
		before := r.Snapshot()
		r.Link.BeforeNextWrite(func() error {
			r.Link.BeforeNextWrite(func() error { return store.ErrConflict }) // A second try would fail the acquire.
			return heartbeat(t, peer, uid)
		})
		r.Acquire(uid, "web", rules.Terms{})
		wantKeepers(t, r, uid, r, peer)
		if after := r.Snapshot(); after.RosterRevision != before.RosterRevision {
			t.Errorf("the rosters changed at revision %d", after.RosterRevision)
		}
	})
}

func TestALateLeaveCannotEndARenewedLease(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *replica) {
		uid := r.Join("a")
		deliver := r.Link.LoseWritesFromNext()
		time.Sleep(ttl + moment)
		wantUnanswered(t, r, uid) // It cannot rewrite the lease.
		r.Link.LoseWrites(false)
		must(t, heartbeat(t, r, uid))
		if deliver() {
			t.Error("the leave committed after a heartbeat was answered")
		}
		wantEndAfter(t, r, uid, ttl)
	})
}

func TestAHeartbeatStopsALeaveThatIsBeingRetried(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *replica) {
		uid := r.Join("a")
		answered := make(chan error, 1)
		r.Link.BeforeNextWrite(func() error {
			// The heartbeat's own write would queue behind this one, so another replica changes the lease.
			must(t, heartbeat(t, r.Peer(), uid))
			answered <- heartbeat(t, r, uid)
			return nil
		})
		must(t, <-answered)
		time.Sleep(ttl - moment)
		if lease := r.Snapshot().Lease(uid); !lease.Lists(r.Store.ID()) {
			t.Errorf("the keeper that answered has left %+v within a TTL", lease)
		}
	})
}

func TestAStaleMirrorAnswersNoHeartbeat(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *replica) {
		uid, peer := r.Join("a"), r.Peer()
		r.Link.DelayWatch(moment / 2)
		must(t, peer.Engine.Deregister(t.Context(), uid))
		enginetest.WantReason(t, heartbeat(t, r, uid), api.ReasonLeaseEnded)

		// Nor does it refuse a member that it has yet to see.
		must(t, heartbeat(t, r, peer.Join("b")))
	})
}

func TestAnEvictedMembersHeartbeatsDoNotCount(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *replica) {
		uid := r.Join("a")
		must(t, r.Engine.Evict(t.Context(), uid))
		wantEndAfter(t, r, uid, ttl, func() { enginetest.WantReason(t, heartbeat(t, r, uid), api.ReasonLeaseEnded) })
	})
}

func TestAnOutageDoesNotCountTowardsATTL(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *replica) {
		uid := r.Join("a")
		time.Sleep(moment) // The keeper's count begins when it sees the lease.
		r.Link.Cut(true)
		time.Sleep(10 * ttl)
		r.Link.Cut(false)
		r.Snapshot()
		time.Sleep(ttl - 2*moment)
		must(t, heartbeat(t, r, uid))
	})
}

func TestALoneServerRestartsWithoutAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := memetcd.New(memetcd.Config{})
		r := enginetest.StartOn(t, etcd, store.Config{Sole: true}, engine.Config{})
		beating, silent := r.Join("a"), r.Join("b")
		before := r.Snapshot().Revision
		time.Sleep(ttl - moment)
		r.Stop()

		r = enginetest.StartOn(t, etcd, store.Config{Sole: true}, engine.Config{})
		must(t, heartbeat(t, r, beating))
		if after := r.Snapshot().Revision; after != before {
			t.Errorf("the restart took etcd from revision %d to %d", before, after)
		}
		wantEndAfter(t, r, silent, ttl)
	})
}

func TestManyLeasesEndTogether(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *replica) {
		for i := range 1200 { // more than two batches
			r.Join(fmt.Sprint("agent-", i))
		}
		time.Sleep(ttl + moment)
		for uid := range r.Snapshot().Leases() {
			t.Fatalf("%s still lives", uid)
		}
	})
}

func TestWhileEtcdIsFullKeepersAnswerAndTheLastOneLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := memetcd.New(memetcd.Config{QuotaBytes: 1 << 20})
		r := enginetest.Start(t, etcd, engine.Config{})
		shared, single, peer := r.Join("a"), r.Join("b"), r.Peer()
		must(t, heartbeat(t, peer, shared))
		fill := &etcdserverpb.TxnRequest{Success: []*etcdserverpb.RequestOp{{
			Request: &etcdserverpb.RequestOp_RequestPut{RequestPut: &etcdserverpb.PutRequest{Key: []byte("filler"), Value: make([]byte, 1<<18)}},
		}}}
		for err := error(nil); err == nil; {
			_, err = etcd.Txn(t.Context(), fill)
		}

		must(t, heartbeat(t, r, single))
		wantUnanswered(t, peer, single)
		wantUnanswered(t, r.Peer(), single)
		time.Sleep(2 * ttl)
		enginetest.WantReason(t, heartbeat(t, r, single), api.ReasonLeaseEnded)
		must(t, heartbeat(t, r, shared))
	})
}
