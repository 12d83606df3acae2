package engine

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

// withoutLoops returns a running engine with no background work, so nothing is stored unless a call stores it.
func withoutLoops(t *testing.T) *Engine {
	e := newMover(t).engine
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = e.Run(t.Context()) }) // It returns no error.
	for {
		if sub, _, err := e.hub.subscribe(nil); err == nil {
			e.hub.unsubscribe(sub)
			return e
		}
		runtime.Gosched()
	}
}

func register(t *testing.T, e *Engine, agent, name string, mode tenurev1.Agent_Mode) string {
	t.Helper()
	member, err := e.Register(t.Context(), &storev1.Member{Agent: agent, Name: name, TtlSeconds: 3600}, mode)
	must(t, err)
	return member.GetUid()
}

// acquireMany asks for n objects, and returns how many were granted.
func acquireMany(t *testing.T, e *Engine, uid, prefix string, n int, terms rules.Terms) (granted int) {
	batch := Batch{UID: uid}
	for i := range n {
		batch.Wants = append(batch.Wants, Want{Object: api.Object{Kind: "Pod", Name: fmt.Sprint(prefix, i)}, Terms: terms})
	}
	for _, grant := range e.AcquireEach(t.Context(), batch) {
		if grant.Err == nil {
			granted++
		}
	}
	return granted
}

func snapshotOf(t *testing.T, e *Engine, f Filter) (claims []*tenurev1.Claim) {
	t.Helper()
	errSynced := errors.New("the snapshot is complete")
	err := e.WatchClaims(t.Context(), Watch{Filter: f}, func(events []*tenurev1.WatchClaimsResponse_Event, at *Position) error {
		for _, event := range events {
			claims = append(claims, event.GetClaim())
		}
		if at != nil {
			return errSynced
		}
		return nil
	})
	if !errors.Is(err, errSynced) {
		t.Fatal(err)
	}
	return claims
}

func TestReadsShowNoDrainThatIsNeverStored(t *testing.T) {
	const objects = 40
	e := withoutLoops(t)
	holder := register(t, e, "shards", "first", tenurev1.Agent_SHARDED)
	acquireMany(t, e, holder, "web", objects, rules.Terms{Sticky: true})
	visitor := register(t, e, "shards", "second", tenurev1.Agent_SHARDED)

	filter := Filter{HolderUID: holder}
	listed, _, err := e.ListClaims(t.Context(), filter, Page{Size: objects})
	must(t, err)
	reads := map[string][]*tenurev1.Claim{"list": listed, "snapshot": snapshotOf(t, e, filter)}
	must(t, e.Deregister(t.Context(), visitor))

	for read, claims := range reads {
		if len(claims) != objects {
			t.Fatalf("the %s has %d claims, want %d", read, len(claims), objects)
		}
		for _, shown := range claims {
			claim, err := e.Get(t.Context(), api.ObjectFromProto(shown.GetObject()))
			must(t, err)
			if shown.GetState() != claim.GetState() {
				t.Errorf("the %s showed %s as %s, and it stayed %s", read, shown.GetObject().GetName(), shown.GetState(), claim.GetState())
			}
		}
	}
}

func TestSnapshotStoresAHandoverBeforeShowingIt(t *testing.T) {
	e := withoutLoops(t)
	holder := register(t, e, "low", "pod", tenurev1.Agent_ALL_ACTIVE)
	preemptor := register(t, e, "high", "pod", tenurev1.Agent_ALL_ACTIVE)
	acquireMany(t, e, holder, "web", 1, rules.Terms{})
	acquireMany(t, e, preemptor, "web", 1, rules.Terms{Preempt: true, Priority: 1})
	must(t, e.Deregister(t.Context(), holder))
	if claims := snapshotOf(t, e, Filter{}); len(claims) != 1 || claims[0].GetMemberUid() != preemptor {
		t.Errorf("the snapshot has %v, want the preemptor's grant", claims)
	}
}

func TestQuotaCountsNoLapsedClaim(t *testing.T) {
	e := withoutLoops(t)
	e.quotas.Claims = 5
	dead := register(t, e, "sync", "first", tenurev1.Agent_ALL_ACTIVE)
	acquireMany(t, e, dead, "plain", 3, rules.Terms{})
	acquireMany(t, e, dead, "sticky", 2, rules.Terms{Sticky: true})
	stranger := register(t, e, "other", "first", tenurev1.Agent_ALL_ACTIVE)
	acquireMany(t, e, stranger, "foreign", 4, rules.Terms{})
	next := register(t, e, "sync", "second", tenurev1.Agent_ALL_ACTIVE)
	if granted := acquireMany(t, e, next, "early", 1, rules.Terms{}); granted != 0 {
		t.Fatal("an agent at its limit was granted more")
	}

	must(t, e.Deregister(t.Context(), dead))
	must(t, e.Deregister(t.Context(), stranger))
	if granted := acquireMany(t, e, next, "new", 5, rules.Terms{}); granted != 3 {
		t.Errorf("%d claims were granted in the place of the 3 that lapsed", granted)
	}
}
