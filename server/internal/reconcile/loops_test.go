package reconcile

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/memetcd"
)

const (
	allActive = tenurev1.Agent_ALL_ACTIVE
	// manyClaims take more than one batch.
	manyClaims = 3 * batchSize
)

func (r *replica) endLease(uid string) {
	r.write(func(tx *store.Tx) { tx.PutLease(uid, nil) })
}

func TestADeadMembersClaimsLapseAndAreSwept(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *replica) {
		r.HistoryRetention, r.Logger = time.Millisecond, nil
		uid := r.register("a", allActive)
		must(r.acquire(uid, 0, rules.Terms{Sticky: true}))
		for i := 1; i < manyClaims; i++ {
			must(r.acquire(uid, i, rules.Terms{}))
		}
		r.endLease(uid)
		r.startLoops()
		r.await("only the sticky claim is left", func() bool {
			return len(slices.Collect(r.snapshot().Entries(store.Query{}))) == 1 && r.stored(0).GetHolderUid() == ""
		})
		if kept := r.stored(0); kept.GetAgent() != "a" || kept.GetReason() != tenurev1.Claim_LEASE_ENDED {
			t.Errorf("got %v, want it reserved for its agent", kept)
		}
	})
}

func TestADeathIsNotedAndLaterForgotten(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *replica) {
		uid := r.register("a", allActive)
		r.endLease(uid)
		r.startLoops()
		var member *storev1.Member
		r.await("the death is noted", func() bool {
			member, _ = r.snapshot().Member(uid)
			return member.GetLeaseEndTime() != 0
		})
		member = proto.CloneOf(member)
		member.LeaseEndTime = time.Now().AddDate(0, 0, -2).UnixMilli()
		r.write(func(tx *store.Tx) { tx.PutMember(member) })
		r.await("the member is forgotten", func() bool {
			member, _ = r.snapshot().Member(uid)
			return member == nil
		})
	})
}

func TestADrainTimesOut(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *replica) {
		must(r.acquire(r.register("a", allActive), 0, rules.Terms{}))
		successor := r.register("b", allActive)
		must(r.Engine.Transfer(r.ctx, "operator", object(0), "", rules.Destination{Agent: "b", MemberUID: successor}))
		draining := r.stored(0)
		draining.Drain.Revision, draining.Drain.Timeout = 0, 500 // a new drain, shorter than the holder's TTL
		r.write(func(tx *store.Tx) { tx.PutRecord(store.ObjectKey(object(0)), draining) })
		r.startLoops()
		r.await("the successor holds the claim", func() bool { return r.stored(0).GetHolderUid() == successor })
	})
}

func TestAReservationGetsItsWholeTimeAfterARestoresHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const reserveFor = 10 * time.Second
		etcd, hold := memetcd.New(memetcd.Config{}), []byte(store.DefaultPrefix+"/hold")
		r := startReplica(t, store.Config{Backend: cancellable{etcd}})
		write := func(op *etcdserverpb.RequestOp) {
			must(etcd.Txn(r.ctx, &etcdserverpb.TxnRequest{Success: []*etcdserverpb.RequestOp{op}}))
		}
		uid := r.register("a", allActive)
		must(r.acquire(uid, 0, rules.Terms{Sticky: true, ReserveFor: reserveFor.Milliseconds()}))
		write(&etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestPut{RequestPut: &etcdserverpb.PutRequest{Key: hold}}})
		must(0, r.Engine.Deregister(r.ctx, uid))
		r.startLoops()
		time.Sleep(time.Minute)
		write(&etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestDeleteRange{RequestDeleteRange: &etcdserverpb.DeleteRangeRequest{Key: hold}}})

		began := time.Now()
		r.await("the reservation has ended", func() bool { return r.stored(0).GetReason() == tenurev1.Claim_RESERVATION_ENDED })
		if lasted := time.Since(began).Round(time.Second); lasted != reserveFor {
			t.Errorf("it lasted %s after the hold", lasted)
		}
	})
}

func TestAStandbyIsActivatedWhenALeaseEnds(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *replica) {
		active := r.register("a", tenurev1.Agent_SINGLE_ACTIVE)
		standby := r.register("a", tenurev1.Agent_SINGLE_ACTIVE)
		r.endLease(active)
		r.startLoops()
		r.await("the standby is active", func() bool {
			member, _ := r.snapshot().Member(standby)
			return member.GetActivity() == tenurev1.Member_ACTIVE
		})
	})
}

func TestAPolicysObjectsGoToAShardThatJoinsLater(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *replica) {
		must(r.Engine.ApplyAgent(r.ctx, &storev1.Agent{Name: "a", Mode: tenurev1.Agent_SHARDED}, "", false))
		reports := make([]engine.ObjectReport, manyClaims)
		for i := range reports {
			reports[i].Object = object(i)
		}
		must(0, r.Engine.Report(r.ctx, reports))
		r.startLoops()
		// The call leaves this many objects to the loop, and waits for it.
		policy := &storev1.Policy{Name: "jobs", Agent: "a", Selectors: []*tenurev1.Selector{{Kind: "Job"}}}
		must(r.Engine.ChangePolicies(r.ctx, []rules.PolicyEdit{{Name: api.PolicyName{Name: "jobs"}, Settings: policy}}, false))

		uid := r.register("a", tenurev1.Agent_SHARDED)
		r.await("the member holds them all", func() bool {
			return len(slices.Collect(r.snapshot().Entries(store.Query{HolderUID: uid}))) == manyClaims
		})
	})
}

func TestOldConflictsAndUnusedConfigsAreRemoved(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *replica) {
		old, recent := store.ConflictKey(object(0), "a", "b", api.ReasonClaimHeld), store.ConflictKey(object(1), "a", "b", api.ReasonClaimHeld)
		r.write(func(tx *store.Tx) {
			tx.PutConflict(old, &storev1.Conflict{LastTime: time.Now().Add(-2 * time.Hour).UnixMilli()})
			tx.PutConflict(recent, &storev1.Conflict{LastTime: time.Now().UnixMilli()})
			tx.PutPolicySet(&storev1.PolicySet{Version: 1})
			tx.PutPolicy(&storev1.Policy{Name: "p", Agent: "a", ConfigId: "of-a-policy"})
			tx.PutRecord(store.ObjectKey(object(0)), &storev1.Record{Agent: "a", Sticky: true, ConfigId: "of-an-object"})
			for _, id := range []string{"of-a-policy", "of-an-object", "unused"} {
				tx.PutConfig(id, configOf(1))
			}
		})
		r.startLoops()
		r.await("only what is in use is left", func() bool {
			s := r.snapshot()
			return s.ConflictCount() == 1 && s.Begin().Conflict(recent) != nil &&
				slices.Equal(slices.Collect(s.ConfigIDs()), []string{"of-a-policy", "of-an-object"})
		})
	})
}

func TestALoopThatFailsWarnsOnceAndTriesAgain(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *replica) {
		ctx, cancel := context.WithCancel(r.ctx)
		tries := 0
		New(r.Config).loop(ctx, "failing", func(context.Context, *store.Snapshot) error {
			tries++
			if tries == 3 {
				cancel()
			}
			return errors.New("no luck")
		})
		if strings.Count(r.log.String(), "no luck") != 1 {
			t.Errorf("three failures logged:\n%s", &r.log)
		}
	})
}

func TestWorkInBatchesStopsAtAnErrorButNotAtAFullStore(t *testing.T) {
	for failure, want := range map[error]int{store.ErrUnavailable: 1, store.ErrFull: 3} {
		batches := 0
		err := inBatches(t.Context(), slices.Values(make([]int, manyClaims)), func(context.Context, []int) error {
			batches++
			return failure
		})
		if !errors.Is(err, failure) || batches != want {
			t.Errorf("got %v after %d batches, want %v after %d", err, batches, failure, want)
		}
	}
}
