package rules_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

func (t *trial) labels() map[string]string {
	return rapid.MapOfN(rapid.SampledFrom([]string{"x", "y"}), rapid.SampledFrom([]string{"1", "2", ""}), 0, 2).Draw(t.T, "labels")
}

func (t *trial) selector() *tenurev1.Selector {
	s := &tenurev1.Selector{
		Kind:    pick(t, "kind", "ConfigMap", "configmap", "ConfigMap", "Secret"),
		Cluster: pick(t, "cluster", "", "", "default", "eu"), Namespace: pick(t, "namespace", "", "", "prod"),
	}
	if t.chance("by name", 4) {
		s.Name = pick(t, "name", "web", "db")
		return s
	}
	s.LabelSelector = &tenurev1.LabelSelector{MatchLabels: t.labels()}
	for range pick(t, "expressions", 0, 1, 2) {
		e := &tenurev1.LabelSelector_Requirement{Key: pick(t, "key", "x", "y"), Operator: pick(t, "operator", "In", "NotIn", "Exists", "DoesNotExist")}
		if strings.HasSuffix(e.Operator, "In") {
			e.Values = pick(t, "values", []string{"1"}, []string{"2", ""}, []string{"1", "1", "2"})
		}
		s.LabelSelector.MatchExpressions = append(s.LabelSelector.MatchExpressions, e)
	}
	return s
}

func (t *trial) policy(names ...string) *storev1.Policy {
	p := policy(pick(t, "scope", "", "", "prod/")+pick(t, "policy", names...), pick(t, "agent", "a", "b", "p", "s"),
		ranked(pick[int32](t, "priority", 0, 0, 1, 2)), giving(pick(t, "config", "c1", "c2", "")), selecting(t.selector(), t.selector()),
		activated(pick(t, "activation", tenurev1.Policy_IMMEDIATE, tenurev1.Policy_LAZY, tenurev1.Policy_LAZY_AFTER_FIRST)))
	if t.chance("preempts", 3) {
		always(p)
	}
	return p
}

// call draws the policies of one call, which have different names.
func (t *trial) call() []*storev1.Policy {
	one := rapid.Custom(func(rt *rapid.T) *storev1.Policy { return (&trial{T: rt}).policy(strings.Split("abcdefghij", "")...) })
	return rapid.SliceOfNDistinct(one, 0, 6, rules.NameOf).Draw(t.T, "call")
}

func naiveLabelsMatch(s *tenurev1.LabelSelector, labels map[string]string) bool {
	for key, want := range s.GetMatchLabels() {
		if got, has := labels[key]; !has || got != want {
			return false
		}
	}
	return !slices.ContainsFunc(s.GetMatchExpressions(), func(e *tenurev1.LabelSelector_Requirement) bool {
		value, has := labels[e.Key]
		in := has && slices.Contains(e.Values, value)
		return !map[string]bool{"In": in, "NotIn": !in, "Exists": has, "DoesNotExist": !has}[e.Operator]
	})
}

// naiveRank returns a policy's scope, priority and specificity for web, or nil if it does not match.
func naiveRank(p *storev1.Policy, labels map[string]string) (rank []int) {
	for _, s := range p.GetSelectors() {
		if !strings.EqualFold(s.Kind, web.Kind) || s.Cluster == "eu" || s.Name == "db" || !naiveLabelsMatch(s.LabelSelector, labels) {
			continue
		}
		own := []int{min(len(p.Namespace), 1), int(p.Priority), min(proto.Size(s.LabelSelector), 1)}
		if s.Name != "" {
			own[2] = 2
		}
		if slices.Compare(own, rank) > 0 {
			rank = own
		}
	}
	return rank
}

// naiveOwner looks at every policy, and shares no code with the rules.
func naiveOwner(policies map[api.PolicyName]*storev1.Policy, owner api.PolicyName, labels map[string]string) api.PolicyName {
	incumbent := naiveRank(policies[owner], labels)
	if incumbent == nil {
		owner = api.PolicyName{}
	}
	var best []int
	for name, p := range policies {
		rank := naiveRank(p, labels)
		if rank == nil || incumbent != nil && (p.Preemption != tenurev1.Policy_ALWAYS || slices.Compare(rank[:2], incumbent[:2]) <= 0) {
			continue
		}
		if order := slices.Compare(rank, best); order > 0 || order == 0 && name.Name < owner.Name {
			best, owner = rank, name
		}
	}
	return owner
}

func TestTheIndexAgreesWithANaiveMatcher(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		t, policies, labels := &trial{T: rt, w: newWorld()}, map[api.PolicyName]*storev1.Policy{}, map[string]string{}
		var owner api.PolicyName
		check := func() {
			if owner = naiveOwner(policies, owner, labels); api.PolicyNameFromProto(t.w.read().Policy) != owner {
				t.Fatalf("got %s, want policy %q", t.w.ownership(), owner)
			}
		}
		relabelled(t.w)
		for range 12 {
			put, gone := t.call(), rules.NameOf(t.policy("a", "b", "c", "d"))
			older, olderPolicies := t.w.policies, maps.Clone(policies)
			t.w.change(nil, []api.PolicyName{gone})
			delete(policies, gone)
			check()
			t.w.change(put, nil)
			for _, p := range put {
				policies[rules.NameOf(p)] = p
			}
			check()
			labels = t.labels()
			observe(rules.Observation{Labels: labels})(t.w)
			check()

			// The set that those changes started from is as it was.
			fresh := newWorld()
			fresh.policies = older
			observe(rules.Observation{Labels: labels})(fresh)
			if want := naiveOwner(olderPolicies, api.PolicyName{}, labels); api.PolicyNameFromProto(fresh.read().Policy) != want {
				t.Fatalf("an older set gave %s, want policy %q", fresh.ownership(), want)
			}
		}
	})
}

func TestTheOrderWithinACallNeverMatters(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		t, other := &trial{T: rt, w: newWorld()}, newWorld()
		for range 6 {
			call, first := t.call(), all(observe(rules.Observation{Labels: t.labels()}), pick(t, "then", loops, acquire("a1", plain), letGo(false)))
			all(first, apply(call...))(t.w)
			all(first, apply(rapid.Permutation(call).Draw(rt, "order")...))(other)
			if !proto.Equal(t.w.stored, other.stored) {
				t.Fatalf("one order stored %v, and another %v", t.w.stored, other.stored)
			}
		}
	})
}

// BenchmarkReport measures an object's first report, which one of the policies wins.
func BenchmarkReport(b *testing.B) {
	for _, shape := range []struct {
		name  string
		trait func(id string) trait
	}{
		{"name", named},
		{"label", func(id string) trait { return labelled(map[string]string{"app": id}) }},
		{"shared-label", func(id string) trait { return labelled(map[string]string{"all": "yes", "app": id}) }},
		{"namespace", func(id string) trait { return selecting(&tenurev1.Selector{Kind: "ConfigMap", Namespace: id}) }},
		{"kind", func(string) trait { return labelled(nil) }},
	} {
		for _, n := range []int{100, 10_000} {
			b.Run(fmt.Sprintf("%s/policies=%d", shape.name, n), func(b *testing.B) {
				ids, policies := make([]string, n), make([]*storev1.Policy, n)
				for i := range ids {
					ids[i] = fmt.Sprint("id", i)
					policies[i] = policy(ids[i], "a", shape.trait(ids[i]), giving("c1"))
				}
				w := newWorld()
				w.change(policies, nil)
				for i := 0; b.Loop(); i++ {
					id := ids[i*7919%n] // a stride, so that the last report has not warmed the way
					r := rules.NewRecord(api.Object{Kind: "ConfigMap", Namespace: id, Name: id}, &storev1.Record{})
					r.Policies = w.policies
					if rules.Report(w, r, rules.Observation{Labels: map[string]string{"all": "yes", "app": id}}, w.now); r.Policy == nil {
						b.Fatalf("no policy matched %s", id)
					}
				}
			})
		}
	}
}
