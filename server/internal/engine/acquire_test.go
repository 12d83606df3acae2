package engine_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/memetcd"
)

var (
	must, wantReason = enginetest.Must, enginetest.WantReason
	web              = enginetest.Object("web")
)

func TestWhatEndsAWait(t *testing.T) {
	const maxWait = 2 * enginetest.TTL
	type scene struct {
		*enginetest.Replica
		claim  *tenurev1.Claim
		waiter string
	}
	for name, c := range map[string]struct {
		after10s func(*testing.T, scene)
		wait     time.Duration
		took     time.Duration
		want     api.Reason
	}{
		"a release on another replica": {func(_ *testing.T, s scene) { s.Peer().Release(s.claim) }, maxWait, 10 * time.Second, ""},
		"the end of the holder's lease": {func(t *testing.T, s scene) {
			_, err := s.Engine.Heartbeat(t.Context(), s.waiter, nil, 0)
			must(t, err)
		}, maxWait, enginetest.TTL, ""},
		"the waiter's own end": {func(t *testing.T, s scene) {
			must(t, s.Engine.Deregister(t.Context(), s.waiter))
		}, maxWait, 10 * time.Second, api.ReasonLeaseEnded},
		"its deadline, and no change to another object": {func(_ *testing.T, s scene) {
			s.Acquire(s.waiter, "db", rules.Terms{})
		}, 30 * time.Second, 30 * time.Second, api.ReasonClaimHeld},
	} {
		t.Run(name, func(t *testing.T) {
			enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
				s := scene{Replica: r, claim: r.Acquire(r.Join("a"), "web", rules.Terms{}), waiter: r.Join("b")}
				var waiting sync.WaitGroup
				waiting.Go(func() {
					start := time.Now()
					claim, err := r.Engine.Acquire(t.Context(), s.waiter, engine.Want{Object: web}, c.wait)
					wantReason(t, err, c.want)
					if took := time.Since(start).Round(time.Second); took != c.took || c.want == "" && claim.GetToken() <= s.claim.GetToken() {
						t.Errorf("got %v and %v after %s, want an answer after %s", claim, err, took, c.took)
					}
				})
				time.Sleep(10 * time.Second)
				c.after10s(t, s)
				waiting.Wait()
			})
		})
	}
}

func TestAWaitDoesNotRepeatACancelledPreemption(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		r.Acquire(r.Join("a"), "web", rules.Terms{})
		preemptor := r.Join("b")
		var waiting sync.WaitGroup
		waiting.Go(func() {
			_, err := r.Engine.Acquire(t.Context(), preemptor, engine.Want{Object: web, Terms: rules.Terms{Preempt: true, Priority: 1}}, time.Second)
			wantReason(t, err, api.ReasonClaimHeld)
		})
		synctest.Wait()
		_, err := r.Engine.Cancel(t.Context(), preemptor, web)
		must(t, err)
		waiting.Wait()
		if claim := r.Get("web"); claim.GetState() != tenurev1.Claim_DRAINING || claim.GetSuccessor() != nil {
			t.Errorf("got %v, want a drain with no successor", claim)
		}
	})
}

func TestAnAtomicBatchGrantsAllOrNothing(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		held := r.Acquire(r.Join("a"), "web", rules.Terms{})
		db := enginetest.Object("db")
		batch := engine.Batch{UID: r.Join("b"), Wants: []engine.Want{{Object: db}, {Object: web}, {Object: db}}}
		grants, err := r.Engine.AcquireAll(t.Context(), batch)
		must(t, err)
		wantReason(t, grants[0].Err, api.ReasonBatchAborted)
		wantReason(t, grants[1].Err, api.ReasonClaimHeld)
		if claim := r.Get("db"); claim.GetState() != tenurev1.Claim_FREE {
			t.Errorf("an aborted batch left %v", claim)
		}

		r.Release(held)
		grants, err = r.Engine.AcquireAll(t.Context(), batch)
		must(t, err)
		for i, grant := range grants {
			if token := r.Get("db").GetToken(); grant.Claim.GetToken() != token || token == 0 {
				t.Errorf("item %d got %v and %v, want token %d", i, grant.Claim, grant.Err, token)
			}
		}
	})
}

func TestReplicasAddUpTheirConflictsUntilTheyExpire(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		r.Acquire(r.Join("a"), "web", rules.Terms{})
		peer, uid := r.Peer(), r.Join("b")
		for _, replica := range []*enginetest.Replica{r, r, peer} {
			_, err := replica.Engine.Acquire(t.Context(), uid, engine.Want{Object: web}, 0)
			wantReason(t, err, api.ReasonClaimHeld)
		}
		listAfter := func(d time.Duration) []*tenurev1.Conflict {
			time.Sleep(d)
			conflicts, _, err := r.Engine.ListConflicts(t.Context(), engine.ConflictFilter{Agent: "b"}, read.Page{Size: 10})
			must(t, err)
			return conflicts
		}
		if got := listAfter(5 * time.Second); len(got) != 1 || got[0].GetCount() != 3 || got[0].GetOwner() != "a" {
			t.Errorf("got %v, want one conflict that was counted 3 times", got)
		}
		if got := listAfter(time.Hour); len(got) != 0 {
			t.Errorf("an hour later there is still %v", got)
		}
	})
}

func TestAFullStoreRefusesNewObjectsAndStillReleases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := enginetest.Start(t, memetcd.New(memetcd.Config{QuotaBytes: 1 << 20}), engine.Config{})
		uid := r.Join("a")
		claim := r.Acquire(uid, "web", rules.Terms{})
		// grow adds 16 KiB to etcd's history, and lets the store notice.
		grow := func(i int) error {
			_, err := r.Engine.Update(t.Context(), uid, web, claim.GetToken(), rules.Amendment{Config: fmt.Appendf(nil, "%016384d", i)})
			time.Sleep(time.Second)
			_, _ = r.Engine.Heartbeat(t.Context(), uid, nil, 0) // A lease that ended would fail the next call.
			return err
		}
		i := 0
		for ; !r.Store.Space().Tight(); i++ {
			must(t, grow(i))
		}
		_, err := r.Engine.Acquire(t.Context(), uid, engine.Want{Object: enginetest.Object("db")}, 0)
		wantReason(t, err, api.ReasonStoreFull)

		for ; !r.Store.Space().Alarmed; i++ {
			if err := grow(i); !errors.Is(err, store.ErrFull) {
				must(t, err)
			}
		}
		r.Release(claim)
		if entry := r.Snapshot().Entry(store.ObjectKey(web)); entry != nil {
			t.Errorf("the release left %+v", entry.Summary())
		}
	})
}
