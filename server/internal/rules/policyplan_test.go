package rules_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// onePolicy is a store at version 3, whose policy "p" for agent a was last changed at version 2.
type onePolicy struct{ stored *storev1.Policy }

func newOnePolicy() onePolicy {
	return onePolicy{rules.RevisePolicy(nil, policy("p", "a"), 2, time.Unix(1, 0))}
}

func (onePolicy) PolicySet() *storev1.PolicySet { return &storev1.PolicySet{Version: 3} }

func (s onePolicy) Policy(name api.PolicyName) *storev1.Policy {
	if name != rules.NameOf(s.stored) {
		return nil
	}
	return s.stored
}

func TestPlanPolicies(t *testing.T) {
	put := func(p *storev1.Policy, etag string) rules.PolicyEdit {
		return rules.PolicyEdit{Name: rules.NameOf(p), Settings: p, Etag: etag}
	}
	del := func(name string) rules.PolicyEdit { return rules.PolicyEdit{Name: api.PolicyName{Name: name}} }
	for name, c := range map[string]struct {
		edits []rules.PolicyEdit
		want  string
	}{
		"a retry":           {[]rules.PolicyEdit{put(policy("p", "a"), "")}, "put 0, remove 0, configs 0, regions 0, new agents 0, await [4 2]"},
		"a change":          {[]rules.PolicyEdit{put(policy("p", "b"), "2")}, "put 1, remove 0, configs 0, regions 1, new agents 0, await [4 4]"},
		"a deletion":        {[]rules.PolicyEdit{del("p")}, "put 0, remove 1, configs 0, regions 1, new agents 0, await [4 0]"},
		"a stale etag":      {[]rules.PolicyEdit{put(policy("p", "b"), "1")}, string(api.ReasonEtagMismatch)},
		"an unknown policy": {[]rules.PolicyEdit{put(policy("p", "b"), ""), del("q")}, string(api.ReasonNotFound)},
		"two for one new agent, with one config": {
			[]rules.PolicyEdit{put(policy("q", "new", giving("c")), ""), put(policy("r", "new", giving("c")), "")},
			"put 2, remove 0, configs 1, regions 1, new agents 1, await [4 4 4]",
		},
	} {
		w := newWorld()
		plan, err := rules.PlanPolicies(newOnePolicy(), c.edits, func(version int64) string { return strconv.FormatInt(version, 10) }, w.now)
		got := string(api.ReasonOf(err))
		if err == nil {
			got = fmt.Sprintf("put %d, remove %d, configs %d, regions %d, new agents %d, await %v",
				len(plan.Put), len(plan.Removed), len(plan.Configs), len(plan.Regions), len(plan.NewAgents(w, w.now)), plan.AwaitedVersions())
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAGenerationIsObservedOnceItsRegionsAreDone(t *testing.T) {
	earlier := &storev1.PolicySet{Version: 1, Unmatched: []*storev1.Region{{Version: 1, Kind: "job"}}}
	planned := (&rules.PolicyPlan{Version: 2, Regions: []*storev1.Region{{Version: 2, Kind: "pod"}}}).NextSet(earlier)
	own, others := rules.SplitRegions(planned, 2)
	if len(own) != 1 || own[0].GetKind() != "pod" || len(others) != 1 {
		t.Fatalf("the change has %v, and the others have %v", own, others)
	}
	for set, want := range map[*storev1.PolicySet]int64{earlier: 6, planned: 6, {Version: 2, Unmatched: others}: 7} {
		if got := rules.ObservedGeneration(set, &storev1.Policy{Version: 2, Generation: 7}); got != want {
			t.Errorf("%v: got %d, want %d", set, got, want)
		}
	}
}

func TestUnusedConfigs(t *testing.T) {
	var none *rules.Policies
	policies := none.With([]*storev1.Policy{policy("p", "a", giving("of-a-policy"))}, nil)
	stored := slices.Values([]string{"first", "of-a-policy", "of-an-object", "second"})
	for limit, want := range map[int][]string{1: {"first"}, 9: {"first", "second"}} {
		if got := rules.UnusedConfigs(stored, policies, []storeinfo.Summary{{ConfigID: "of-an-object"}}, limit); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
