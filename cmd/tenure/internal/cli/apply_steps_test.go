package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tenure-cp/tenure/api"
)

func manyPolicies(count int, fields func(i int) string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "- {kind: Policy, name: p%d, agent: a%d, selectors: [kind: Job], %s}\n", i, i%150, fields(i))
	}
	return text.String()
}

func TestManyPoliciesApplyInStepsAndTheBestGetsTheObject(t *testing.T) {
	w := newWorld(t)
	w.report([]string{"x"})
	file := manyPolicies(1001, func(i int) string { return fmt.Sprintf("priority: %d", i) })

	if _, notes := w.tenure(file, "apply", "-f", "-", "--dry-run"); !strings.Contains(notes, "in 11 steps") || len(w.policies()) > 0 {
		t.Fatalf("the dry run stored %d policies, and said %q", len(w.policies()), notes)
	}
	_, notes := w.tenure(file, "apply", "-f", "-")
	if !strings.Contains(notes, "in 11 steps") || !strings.HasSuffix(notes, "change owner or config: 1\n") || len(w.policies()) != 1001 {
		t.Fatalf("there are %d policies after %.500q", len(w.policies()), notes)
	}
	claim, err := w.client.GetClaim(t.Context(), api.Object{Kind: "Job", Namespace: "prod", Name: "x"})
	if err != nil || claim.GetPolicy().GetName() != "p1000" {
		t.Errorf("got %v, %v; want the policy of the highest priority", claim, err)
	}

	// The edits are far apart in the file, and still take effect together.
	edited := strings.NewReplacer("priority: 0}", "priority: -1}", "priority: 1000}", "priority: 1000, config: {v: 2}}").Replace(file)
	if _, notes := w.tenure(edited, "apply", "-f", "-"); strings.Contains(notes, "steps") || !strings.HasSuffix(notes, "change owner or config: 1\n") {
		t.Errorf("a small edit said %.500q", notes)
	}
}

func policiesByName(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "- {kind: Policy, name: p%d, agent: other, selectors: [{kind: Node, name: n%d}]}\n", i, i)
	}
	return text.String()
}

func TestAPolicyWithMixedSelectorsComesAfterItsNarrowerRivals(t *testing.T) {
	w := newWorld(t)
	w.report([]string{"x"})
	file := "- {kind: Policy, name: a-broad, agent: broad, selectors: [{kind: Job}, {kind: Pod, name: one}]}\n" +
		"- {kind: Policy, name: pods, agent: pods, selectors: [{kind: Pod, labelSelector: {matchLabels: {t: web}}}]}\n" +
		"- {kind: Policy, name: z-narrow, agent: narrow, selectors: [{kind: Job, name: x}]}\n"
	file += policiesByName(99)
	_, notes := w.tenure(file, "apply", "-f", "-")
	claim, err := w.client.GetClaim(t.Context(), api.Object{Kind: "Job", Namespace: "prod", Name: "x"})
	if err != nil || claim.GetAgent() != "narrow" || strings.Contains(notes, "earlier step") {
		t.Errorf("got %v, %v after %.500q; want the agent narrow, and no warning of the order", claim, err, notes)
	}

	// One policy fewer puts "pods" into the first step, where it could take the Pod that "a-broad" names.
	file = strings.Replace(file, "- {kind: Policy, name: p0, agent: other, selectors: [{kind: Node, name: n0}]}\n", "", 1)
	_, notes = (&world{TB: t}).serve().tenure(file, "apply", "-f", "-", "--dry-run")
	if !strings.Contains(notes, `policy "pods" comes in an earlier step than "a-broad"`) {
		t.Errorf("no warning of the order is in %.800q", notes)
	}
}

func TestLargePoliciesTakeStepsOnlyIfTheyMust(t *testing.T) {
	w := newWorld(t)
	padding := strings.Repeat("x", 60_000)
	shared := manyPolicies(20, func(int) string { return "config: {pad: " + padding + "}" })
	if _, notes := w.tenure(shared, "apply", "-f", "-"); strings.Contains(notes, "steps") {
		t.Errorf("a config that is stored once took steps: %s", notes)
	}
	distinct := manyPolicies(80, func(i int) string { return fmt.Sprintf("config: {i: %d, pad: %s}", i, padding) })
	if _, notes := w.tenure(distinct, "apply", "-f", "-"); !strings.Contains(notes, "steps") || len(w.policies()) != 80 {
		t.Errorf("there are %d policies after %.500q", len(w.policies()), notes)
	}
}

func TestManyPoliciesArePrunedAfterTheirReplacementsAreStored(t *testing.T) {
	w := newWorld(t)
	w.tenure(manyPolicies(1000, func(int) string { return "priority: 1" }), "apply", "-f", "-", "--set", "s")
	w.report([]string{"x"})
	const last = "{kind: Policy, name: last, agent: a0, selectors: [kind: Job]}"
	if _, notes := w.tenure(last, "apply", "-f", "-", "--set", "s", "--prune"); strings.Count(notes, "deleted policy") != 1000 || len(w.policies()) != 1 {
		t.Errorf("there are %d policies after %.500q", len(w.policies()), notes)
	}
	claim, err := w.client.GetClaim(t.Context(), api.Object{Kind: "Job", Namespace: "prod", Name: "x"})
	if err != nil || claim.GetPolicy().GetName() != "last" || strings.Contains(claim.String(), "NO_POLICY_MATCHES") {
		t.Errorf("got %v, %v; want it to have had an owner throughout", claim, err)
	}
}
