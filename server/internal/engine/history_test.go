package engine_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

func wantHistory(t *testing.T, claim *tenurev1.Claim, want ...string) {
	t.Helper()
	var got []string
	for _, c := range claim.GetHistory() {
		got = append(got, fmt.Sprintf("%s %s [%s]", c.GetReason(), c.GetAgent(), c.GetActor()))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the history is %q, want %q", got, want)
	}
}

func TestAHistoryNamesWhoAskedAndShowsATimeout(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		ctx, a, b := t.Context(), r.Register("a", "pod", 0), r.Join("b")
		given := r.Acquire(a, "given", rules.Terms{})
		claim, err := r.Engine.Give(ctx, a, enginetest.Object("given"), given.GetToken(), rules.Destination{Agent: "b"})
		enginetest.Must(t, err)
		wantHistory(t, claim, "ACQUIRED a []", "TRANSFERRED b [member:a/pod]")

		claim, err = r.Engine.Transfer(ctx, "alice", enginetest.Object("moved"), r.Acquire(a, "moved", rules.Terms{}).GetEtag(), rules.Destination{Agent: "b"})
		enginetest.Must(t, err)
		if claim.GetDrainActor() != "alice" || !claim.GetDrainStartTime().AsTime().Equal(time.Now().Truncate(time.Millisecond)) {
			t.Errorf("the drain is %v", claim)
		}
		var keys []store.Key
		for _, name := range []string{"moved", "revoked", "overtaken"} {
			keys = append(keys, store.ObjectKey(enginetest.Object(name)))
			if name != "moved" {
				_, err = r.Engine.Revoke(ctx, "bob", enginetest.Object(name), r.Acquire(a, name, rules.Terms{}).GetEtag())
				enginetest.Must(t, err)
			}
		}
		_, err = r.Engine.Acquire(ctx, b, engine.Want{Object: enginetest.Object("overtaken"), Terms: rules.Terms{Preempt: true, Priority: 1}}, 0)
		enginetest.WantReason(t, err, api.ReasonClaimDraining)
		for time.Now().Before(claim.GetDrainDeadline().AsTime().Add(time.Second)) {
			time.Sleep(time.Second)
			for _, uid := range []string{a, b} {
				_, err := r.Engine.Heartbeat(ctx, uid, nil, 0)
				enginetest.Must(t, err)
			}
		}
		enginetest.Must(t, r.Engine.Rewrite(ctx, keys))
		wantHistory(t, r.Get("moved"), "ACQUIRED a []", "DRAIN_TIMED_OUT a []", "TRANSFERRED b [alice]")
		wantHistory(t, r.Get("revoked"), "ACQUIRED a []", "DRAIN_TIMED_OUT a []", "REVOKED a [bob]")
		wantHistory(t, r.Get("overtaken"), "ACQUIRED a []", "DRAIN_TIMED_OUT a []", "REVOKED a [bob]", "PREEMPTED b []")
	})
}

func TestEachPreemptionIsToldOnce(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, first *enginetest.Replica) {
		var told []string
		r := enginetest.Start(t, first.Link.Etcd, engine.Config{Observer: engine.Observer{
			Preempted: func(_ context.Context, object api.Object, by *storev1.Member, from string, outcome api.Reason) {
				told = append(told, fmt.Sprintf("%s %s>%s %s", object.Name, from, by.GetAgent(), outcome))
			},
		}})
		a, b := r.Join("a"), r.Join("b")
		preempt := func(name string, priority int32, wait time.Duration) {
			_, _ = r.Engine.Acquire(t.Context(), b, engine.Want{Object: enginetest.Object(name), Terms: rules.Terms{Preempt: true, Priority: priority}}, wait)
		}
		held := r.Acquire(a, "held", rules.Terms{})
		r.Acquire(a, "awaited", rules.Terms{})
		r.Release(r.Acquire(a, "reserved", rules.Terms{Sticky: true}))
		preempt("free", 1, 0)
		preempt("held", 0, 0) // too low
		for range 2 {
			preempt("held", 1, 0)
			preempt("reserved", 1, 0)
			preempt("awaited", 1, time.Second)
		}
		r.Release(held)
		preempt("held", 1, 0)
		r.Release(r.Acquire(a, "lost", rules.Terms{Sticky: true}))
		r.Link.LoseWrites(true)
		preempt("lost", 1, 0)
		if want := []string{"held a>b CLAIM_DRAINING", "reserved a>b ", "awaited a>b CLAIM_DRAINING", "lost a>b STORE_UNAVAILABLE"}; !slices.Equal(told, want) {
			t.Errorf("told %q, want %q", told, want)
		}
	})
}
