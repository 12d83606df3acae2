package engine_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/memetcd"
)

// manyObjects are more than a policy call re-matches by itself.
const manyObjects = 300

var pods = api.PolicyName{Name: "pods"}

func givePods(t *testing.T, r *enginetest.Replica, agent string, validateOnly bool) *tenurev1.ApplyPoliciesResponse {
	t.Helper()
	resp, err := r.Engine.ChangePolicies(t.Context(), enginetest.PolicyEdit(agent, nil, 0), validateOnly)
	must(t, err)
	return resp
}

func TestASmallPolicyChangeIsPreviewedAndThenDoneByItsCall(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		r.Report(3)
		r.Acquire(r.Join("direct"), "0", rules.Terms{})
		before := r.Snapshot().Revision
		if preview := givePods(t, r, "a", true); preview.GetChangeCount() != 2 || r.Snapshot().Revision != before {
			t.Errorf("validating gave %v, and took the store from revision %d to %d", preview, before, r.Snapshot().Revision)
		}
		resp := givePods(t, r, "a", false)
		if s := r.Snapshot(); !resp.GetSettled() || s.ClaimCount("a") != 2 || s.Agent("a") == nil {
			t.Errorf("got %v, and the agent has %d claims", resp, s.ClaimCount("a"))
		}
	})
}

func TestAPolicyChangeWaitsForAnEarlierOneToReachEveryObject(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		r.Report(manyObjects)
		first := givePods(t, r, "a", false)
		if first.GetSettled() || first.GetPolicies()[0].GetStatus().GetObservedGeneration() != 0 {
			t.Errorf("with no loop running, the call said %v", first.GetPolicies())
		}
		if agent := r.Get("7").GetAgent(); agent != "a" {
			t.Errorf("an object that the change has yet to reach reads as owned by %q", agent)
		}
		_, err := r.Engine.ChangePolicies(t.Context(), enginetest.PolicyEdit("b", nil, 0), false)
		wantReason(t, err, api.ReasonStoreUnavailable)

		var second *tenurev1.ApplyPoliciesResponse
		go func() { second = givePods(t, r, "b", false) }()
		for range 2 { // The loop finishes the first change, which lets the second in.
			synctest.Wait()
			must(t, r.Engine.Rematch(t.Context(), r.Snapshot()))
		}
		synctest.Wait()
		if owned := r.Snapshot().ClaimCount("b"); !second.GetSettled() || owned != manyObjects {
			t.Errorf("settled is %t, and the second change reached %d objects", second.GetSettled(), owned)
		}
	})
}

func TestAReportThatRacesAPolicyChangeGetsTheNewPolicy(t *testing.T) {
	for _, selector := range []*tenurev1.Selector{{Kind: "Pod"}, {Kind: "POD", Group: "core", Namespace: "ns-3"}, {Kind: "Pod", Name: "web"}} {
		for _, keepFormat := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				etcd, storage := memetcd.New(memetcd.Config{}), store.Config{KeepFormat: keepFormat}
				r, peer := enginetest.StartOn(t, etcd, storage, engine.Config{}), enginetest.StartOn(t, etcd, storage, engine.Config{})
				edits := enginetest.PolicyEdit("a", nil, 0)
				edits[0].Settings.Selectors = []*tenurev1.Selector{selector}
				r.Link.BeforeNextWrite(func() error {
					_, err := peer.Engine.ChangePolicies(t.Context(), edits, false)
					return err
				})
				must(t, r.Engine.Report(t.Context(), []engine.ObjectReport{{Object: api.Object{Kind: "Pod", Namespace: "ns-3", Name: "web"}}}))
				if owned := r.Snapshot().ClaimCount("a"); owned != 1 {
					t.Errorf("with %v, %d stored records name the policy's agent, want 1", selector, owned)
				}
			})
		}
	}
}

func TestAChangeForAnotherKindFailsNoReport(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		peer, writes := r.Peer(), 0
		r.Link.BeforeNextWrite(func() error {
			r.Link.BeforeNextWrite(func() error { writes++; return nil })
			_, err := peer.Engine.ChangePolicies(t.Context(), enginetest.PolicyEdit("a", nil, 0), false)
			return err
		})
		must(t, r.Engine.Report(t.Context(), []engine.ObjectReport{{Object: api.Object{Kind: "Job", Name: "web"}}}))
		if writes > 0 {
			t.Error("the report was sent again")
		}
	})
}

func TestAnAtomicBatchCanSpanAHundredKinds(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		batch := engine.Batch{UID: r.Join("a")}
		for i := range api.MaxAtomicItems {
			object := api.Object{Kind: fmt.Sprint("Kind", i), Name: "web"}
			must(t, r.Engine.Report(t.Context(), []engine.ObjectReport{{Object: object}}))
			batch.Wants = append(batch.Wants, engine.Want{Object: object})
		}
		_, err := r.Engine.AcquireAll(t.Context(), batch)
		if owned := r.Snapshot().ClaimCount("a"); err != nil || owned != api.MaxAtomicItems {
			t.Errorf("%d were granted: %v", owned, err)
		}
	})
}

func TestARetriedActivationGoesOnWhereItHadGot(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		const objects = 200 // more than one transaction takes
		r.Report(objects)
		configure := func(config string) {
			_, err := r.Engine.ChangePolicies(t.Context(), enginetest.PolicyEdit("a", []byte(config), tenurev1.Policy_LAZY), false)
			must(t, err)
		}
		configure("first")
		for range 2 {
			resp, err := r.Engine.Activate(t.Context(), pods, 150, "request", nil)
			must(t, err)
			if resp.GetActivated() != 150 || resp.GetRemaining() != objects-150 {
				t.Errorf("got %v, want 150 activated and the rest remaining", resp)
			}
		}
		configure("second")
		_, err := r.Engine.Activate(t.Context(), pods, 150, "request", nil)
		wantReason(t, err, api.ReasonEtagMismatch)
	})
}
