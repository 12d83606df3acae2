package engine_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/engine/watch"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/test/memetcd"
)

// acquireMany asks for n objects, and returns how many were granted.
func acquireMany(t *testing.T, e *engine.Engine, uid, prefix string, n int, terms rules.Terms) (granted int) {
	batch := engine.Batch{UID: uid}
	for i := range n {
		batch.Wants = append(batch.Wants, engine.Want{Object: api.Object{Kind: "Pod", Name: fmt.Sprint(prefix, i)}, Terms: terms})
	}
	for _, grant := range e.AcquireEach(t.Context(), batch) {
		if grant.Err == nil {
			granted++
		}
	}
	return granted
}

func snapshotOf(t *testing.T, e *engine.Engine, f read.Filter) (claims []*tenurev1.Claim) {
	t.Helper()
	errSynced := errors.New("the snapshot is complete")
	err := e.WatchClaims(t.Context(), watch.ClaimsRequest{Filter: f}, func(message *tenurev1.WatchClaimsResponse, at *watch.Position) error {
		for _, event := range message.GetEvents() {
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
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		const objects = 40
		e := r.Engine
		holder := r.Register("shards", "first", tenurev1.Agent_SHARDED)
		acquireMany(t, e, holder, "web", objects, rules.Terms{Sticky: true})
		visitor := r.Register("shards", "second", tenurev1.Agent_SHARDED)

		filter := read.Filter{HolderUID: holder}
		listed, _, err := e.ListClaims(t.Context(), filter, read.Page{Size: objects})
		must(t, err)
		reads := map[string][]*tenurev1.Claim{"list": listed, "snapshot": snapshotOf(t, e, filter)}
		for _, claim := range listed {
			object := api.ObjectFromProto(claim.GetObject())
			explained, err := e.Explain(t.Context(), object)
			must(t, err)
			reads["explanation"] = append(reads["explanation"], explained.GetClaim())
			object.Kind = "Pods"
			explained, err = e.Explain(t.Context(), object)
			must(t, err)
			reads["near miss"] = append(reads["near miss"], explained.GetSimilar()...)
		}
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
	})
}

func TestSnapshotStoresAHandoverBeforeShowingIt(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		e := r.Engine
		holder := r.Register("low", "pod", tenurev1.Agent_ALL_ACTIVE)
		preemptor := r.Register("high", "pod", tenurev1.Agent_ALL_ACTIVE)
		acquireMany(t, e, holder, "web", 1, rules.Terms{})
		acquireMany(t, e, preemptor, "web", 1, rules.Terms{Preempt: true, Priority: 1})
		must(t, e.Deregister(t.Context(), holder))
		if claims := snapshotOf(t, e, read.Filter{}); len(claims) != 1 || claims[0].GetMemberUid() != preemptor {
			t.Errorf("the snapshot has %v, want the preemptor's grant", claims)
		}
	})
}

func TestQuotaCountsNoLapsedClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := enginetest.Start(t, memetcd.New(memetcd.Config{}), engine.Config{Quotas: engine.Quotas{Claims: 5}})
		e := r.Engine
		dead := r.Register("sync", "first", tenurev1.Agent_ALL_ACTIVE)
		acquireMany(t, e, dead, "plain", 3, rules.Terms{})
		acquireMany(t, e, dead, "sticky", 2, rules.Terms{Sticky: true})
		stranger := r.Register("other", "first", tenurev1.Agent_ALL_ACTIVE)
		acquireMany(t, e, stranger, "foreign", 4, rules.Terms{})
		next := r.Register("sync", "second", tenurev1.Agent_ALL_ACTIVE)
		if granted := acquireMany(t, e, next, "early", 1, rules.Terms{}); granted != 0 {
			t.Fatal("an agent at its limit was granted more")
		}

		must(t, e.Deregister(t.Context(), dead))
		must(t, e.Deregister(t.Context(), stranger))
		if granted := acquireMany(t, e, next, "new", 5, rules.Terms{}); granted != 3 {
			t.Errorf("%d claims were granted in the place of the 3 that lapsed", granted)
		}
	})
}
