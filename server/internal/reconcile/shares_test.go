package reconcile

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/memetcd"
)

// promptly is the time within which a rebalance starts.
const promptly = 2 * time.Second

// joinShards adds a member to the SHARDED agent "a".
func (r *replica) joinShards(name string) (uid string) {
	return must(r.Engine.Register(r.ctx, &storev1.Member{Agent: "a", Name: name, TtlSeconds: 3600}, tenurev1.Agent_SHARDED)).GetUid()
}

// bringIn gives agent "a" sticky claims on the first n objects, whichever member they fall to.
func (r *replica) bringIn(uid string, n int, key func(i int) string) {
	for i := range n {
		if _, err := r.acquire(uid, i, rules.Terms{Sticky: true, ShardKey: key(i)}); api.ReasonOf(err) != api.ReasonNotAssigned {
			must(0, err)
		}
	}
}

func noKey(int) string { return "" }

// states counts the stored claims by their state and holder, as in "HELD one".
func (r *replica) states() map[string]int {
	s, counts := r.snapshot(), map[string]int{}
	for entry := range s.Entries(store.Query{}) {
		counts[fmt.Sprint(rules.StateOf(entry.Summary()), " ", s.Decode(entry).GetHolderName())]++
	}
	return counts
}

// wantSoon lets the time pass within which a rebalance starts, and then compares the states.
func (r *replica) wantSoon(want map[string]int) {
	r.t.Helper()
	time.Sleep(promptly)
	if got := r.states(); fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Fatalf("got %v, want %v", got, want)
	}
}

// letGo releases up to n draining claims.
func (r *replica) letGo(n int) {
	s := r.snapshot()
	for entry := range s.Draining() {
		if n--; n < 0 {
			return
		}
		record := s.Decode(entry)
		must(0, r.Engine.Release(r.ctx, record.GetHolderUid(), []engine.Hold{{Object: entry.Key.Object(), Token: record.GetToken()}})[0].Err)
	}
}

func TestAKeysClaimsMoveTogether(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *replica) {
		r.startLoops()
		r.bringIn(r.joinShards("one"), 20, func(i int) string { return fmt.Sprint("team-", i%2) })
		two := r.joinShards("two")
		r.wantSoon(map[string]int{"HELD one": 10, "DRAINING one": 10})
		r.letGo(9)
		r.wantSoon(map[string]int{"HELD one": 10, "DRAINING one": 1, "RESERVED ": 9})
		for i := range 20 {
			if _, err := r.acquire(two, i, rules.Terms{}); err == nil {
				t.Fatalf("the new member was granted object %d, whose key the old one still has", i)
			}
		}
		r.letGo(1)
		r.wantSoon(map[string]int{"HELD one": 10, "HELD two": 10})
	})
}

func TestNewWeightsAndKeysMoveClaims(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *replica) {
		r.startLoops()
		one := r.joinShards("one")
		r.bringIn(one, 8, func(i int) string { return fmt.Sprint(i) })
		r.joinShards("two")
		r.wantSoon(map[string]int{"HELD one": 4, "DRAINING one": 4})
		r.letGo(4)
		var mine, theirs []int
		for i := range 8 {
			if r.stored(i).GetHolderUid() == one {
				mine = append(mine, i)
			} else {
				theirs = append(theirs, i)
			}
		}
		update := func(i int, a rules.Amendment) *tenurev1.Claim {
			return must(r.Engine.Update(r.ctx, one, object(i), r.stored(i).GetToken(), a))
		}
		for _, i := range mine {
			update(i, rules.Amendment{Weight: new(int32(100))})
		}
		r.wantSoon(map[string]int{"HELD one": 3, "DRAINING one": 1, "HELD two": 4})
		r.letGo(1)
		for _, i := range mine {
			if r.stored(i).GetHolderUid() != one {
				continue
			}
			if got := update(i, rules.Amendment{ShardKey: new(fmt.Sprint(theirs[0]))}); got.GetState() != tenurev1.Claim_DRAINING {
				t.Errorf("with another member's key, the claim is %v", got)
			}
			return
		}
	})
}

func TestAGraceKeepsAShareAndADelayKeepsANewcomerWaiting(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *replica) {
		r.startLoops()
		minute := time.Minute.Milliseconds()
		must(r.Engine.ApplyAgent(r.ctx, &storev1.Agent{Name: "a", Mode: tenurev1.Agent_SHARDED, RebalanceDelay: minute, RejoinGrace: minute}, "", false))
		wantWaits := func(delays, graces int) {
			t.Helper()
			if got := must(r.Engine.Status(r.ctx, []string{"a"}, true)).GetAgents()[0]; len(got.GetDelays()) != delays || len(got.GetGraces()) != graces {
				t.Fatalf("got %v, want %d delays and %d graces", got, delays, graces)
			}
		}
		one := r.joinShards("one")
		r.bringIn(one, 40, noKey)
		two := r.joinShards("two")
		time.Sleep(time.Minute - 2*promptly)
		r.wantSoon(map[string]int{"HELD one": 40})
		wantWaits(1, 0)
		time.Sleep(promptly)
		r.wantSoon(map[string]int{"HELD one": 20, "DRAINING one": 20})
		r.letGo(20)

		must(r.Engine.Heartbeat(r.ctx, two, &tenurev1.Report{Unhealthy: true}, 0))
		r.wantSoon(map[string]int{"HELD one": 20, "DRAINING two": 20})
		must(0, r.Engine.Deregister(r.ctx, two))
		r.wantSoon(map[string]int{"HELD one": 20, "RESERVED ": 20})
		wantWaits(0, 1)
		two = r.joinShards("two")
		r.wantSoon(map[string]int{"HELD one": 20, "HELD two": 20})
		wantWaits(0, 0)

		r.endLease(two)
		time.Sleep(time.Minute - 2*promptly)
		r.wantSoon(map[string]int{"HELD one": 20, "RESERVED ": 20})
		time.Sleep(promptly)
		r.wantSoon(map[string]int{"HELD one": 40})
	})
}

func TestSharesStayWhereTheyAreWhenTheFormatIsRaised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startReplica(t, store.Config{Backend: memetcd.New(memetcd.Config{}), KeepFormat: true})
		r.startLoops()
		one := r.joinShards("one")
		r.joinShards("two")
		r.bringIn(one, 1000, noKey)
		_, err := r.acquire(one, -1, rules.Terms{Sticky: true, ShardKey: "k"})
		if api.ReasonOf(err) != api.ReasonFormatTooOld {
			t.Errorf("in format 1, a shard key got %v", err)
		}
		before := r.states()
		r.wantSoon(before)
		if r.snapshot().Placement("a") != nil {
			t.Fatal("a store in format 1 has a placement")
		}
		must(0, r.Store.RaiseFormat(r.ctx))
		r.wantSoon(before)
		if r.snapshot().Placement("a") == nil {
			t.Error("a store in format 2 has no placement")
		}
	})
}

func TestAMemberThatDoesNotKnowAspectsGetsOnlyPlainObjects(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *replica) {
		r.startLoops()
		knowing := &storev1.Member{Agent: "a", Name: "new", TtlSeconds: 3600, KnowsAspects: true}
		uid := must(r.Engine.Register(r.ctx, knowing, tenurev1.Agent_SHARDED)).GetUid()
		r.joinShards("old")
		for i := range 40 {
			aspect := object(i)
			aspect.Aspect = "dns"
			must(r.Engine.Acquire(r.ctx, uid, engine.Want{Object: aspect, Terms: rules.Terms{Sticky: true}}, 0))
		}
		r.joinShards("older")
		r.wantSoon(map[string]int{"HELD new": 40})
		must(0, r.Engine.Deregister(r.ctx, uid))
		r.wantSoon(map[string]int{"RESERVED ": 40})
	})
}
