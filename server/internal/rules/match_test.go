package rules_test

import (
	"testing"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

// policyCase gives what comes of its last step, and the ownership after it.
type policyCase struct {
	name          string
	steps         []step
	outcome, want string
}

func runPolicyCases(t *testing.T, cases []policyCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld()
			if outcome, got := all(c.steps...)(w), w.ownership(); outcome != c.outcome || got != c.want {
				t.Errorf("got %q and %q, want %q and %q", outcome, got, c.outcome, c.want)
			}
		})
	}
}

func TestReportAndForget(t *testing.T) {
	const owned = "RESERVED a p c1"
	at := func(uid string, version int64) step {
		return observe(rules.Observation{UID: uid, Version: version, Labels: front})
	}
	bare := func(version int64) step { return observe(rules.Observation{Version: version}) }
	p := apply(policy("p", "a", labelled(front), giving("c1")))
	runPolicyCases(t, []policyCase{
		{"policies match only what is reported", []step{p}, "", "FREE"},
		{"a report decides owner and config at once", []step{p, seen}, "changed", owned},
		{"nothing new writes nothing", []step{p, at("u", 5), at("u", 5)}, "unchanged", owned},
		{"a lower version is ignored", []step{p, at("u", 5), bare(4)}, "unchanged", owned},
		{"whatever its uid", []step{p, at("u", 5), at("v", 4)}, "unchanged", owned},
		{"an equal one counts", []step{p, at("u", 5), bare(5)}, "changed", "FREE c1"},
		{"none counts", []step{p, at("u", 5), bare(0)}, "changed", "FREE c1"},
		{"and clears the stored one", []step{p, at("u", 5), bare(0), at("u", 1)}, "changed", owned},
		{"a new uid has no config", []step{p, at("u", 1), remove("p"), at("v", 2)}, "changed", "FREE"},
		{"and no owner that sticks", []step{p, at("u", 1), apply(policy("q", "b", ranked(1))), at("v", 2)}, "changed", "RESERVED b q"},
		{"a first uid is the same object", []step{p, seen, remove("p"), at("u", 0)}, "changed", "FREE c1"},
		{"forget ends the claim and the config", []step{p, at("u", 5), forget("u", 5)}, "changed", "FREE"},
		{"a second changes nothing", []step{p, at("u", 5), forget("u", 6), forget("u", 6)}, "unchanged", "FREE"},
		{"a lower one is ignored", []step{p, at("u", 5), forget("u", 4)}, "unchanged", owned},
		{"so is one for another uid", []step{p, at("u", 5), forget("v", 6)}, "unchanged", owned},
		{"it keeps a late report out", []step{p, at("u", 5), forget("u", 7), at("u", 6)}, "unchanged", "FREE"},
		{"even the first", []step{p, forget("u", 7), at("u", 6)}, "unchanged", "FREE"},
		{"with no version it clears the stored one", []step{p, at("u", 5), forget("", 0), at("u", 1)}, "changed", owned},
		{"a direct claim outlasts it", []step{p, acquire("b1", rules.Terms{Config: []byte("own")}), seen, forget("", 0)}, "changed", "HELD b own"},
		{"but not with a policy's config", []step{p, seen, preempt("b1", 0), forget("", 0)}, "changed", "HELD b"},
	})
}

func TestSelectors(t *testing.T) {
	for name, c := range map[string]struct {
		trait   trait
		matches bool
	}{
		"the kind in any case":  {selecting(&tenurev1.Selector{Group: "core", Kind: "CONFIGMAP"}), true},
		"another group":         {selecting(&tenurev1.Selector{Group: "apps", Kind: "ConfigMap"}), false},
		"any of several":        {selecting(&tenurev1.Selector{Kind: "Secret"}, &tenurev1.Selector{Kind: "ConfigMap"}), true},
		"the default cluster":   {selecting(&tenurev1.Selector{Cluster: "default", Kind: "ConfigMap", Namespace: "prod"}), true},
		"another cluster":       {selecting(&tenurev1.Selector{Cluster: "eu", Kind: "ConfigMap"}), false},
		"another namespace":     {selecting(&tenurev1.Selector{Kind: "ConfigMap", Namespace: "dev"}), false},
		"another name":          {named("Web"), false},
		"no labels":             {labelled(nil), true},
		"one label too many":    {labelled(map[string]string{"tier": "front", "zone": ""}), false},
		"In":                    {requiring("tier", "In", "back", "front"), true},
		"NotIn":                 {requiring("tier", "NotIn", "front"), false},
		"NotIn, with no label":  {requiring("zone", "NotIn", "eu"), true},
		"Exists":                {requiring("tier", "Exists"), true},
		"Exists, with no label": {requiring("zone", "Exists"), false},
		"DoesNotExist":          {requiring("tier", "DoesNotExist"), false},
	} {
		w := newWorld()
		all(apply(policy("p", "a", c.trait)), seen)(w)
		if (w.read().Agent == "a") != c.matches {
			t.Errorf("%s: got %s", name, w.ownership())
		}
	}
}

func TestRanking(t *testing.T) {
	runPolicyCases(t, []policyCase{
		{"a namespaced policy matches only there", []step{apply(policy("dev/p", "a")), seen}, "changed", "FREE"},
		{"scope comes before priority", []step{apply(policy("p", "a", ranked(9)), policy("prod/q", "b")), seen}, "changed", "RESERVED b prod/q"},
		{"priority before specificity", []step{apply(policy("p", "a", named("web"), ranked(-1)), policy("q", "b")), seen}, "changed", "RESERVED b q"},
		{"a name before labels", []step{apply(policy("p", "a", labelled(front)), policy("q", "b", named("web"))), seen}, "changed", "RESERVED b q"},
		{"labels before the kind", []step{apply(policy("p", "a"), policy("q", "b", labelled(front))), seen}, "changed", "RESERVED b q"},
		{"then the smaller name", []step{seen, apply(policy("q", "b"), policy("p", "a"))}, "", "RESERVED a p"},
		{"preemption gives no rank", []step{seen, apply(policy("q", "b", always), policy("p", "a"))}, "", "RESERVED a p"},
	})
}

func TestOwnersStickUnlessPreempted(t *testing.T) {
	const kept, taken = "RESERVED a p", "RESERVED b q"
	owned := all(apply(policy("p", "a", labelled(front))), seen)
	better := all(owned, apply(policy("q", "b", ranked(5))))
	runPolicyCases(t, []policyCase{
		{"a better match waits", []step{better, edited}, "changed", kept},
		{"through an edit of the owner", []step{better, apply(policy("p", "a", ranked(-1)))}, "", kept},
		{"until the owner is deleted", []step{better, remove("p")}, "", taken},
		{"or selects something else", []step{better, apply(policy("p", "a", named("db")))}, "", taken},
		{"or the object is relabelled", []step{better, relabelled}, "changed", taken},
		{"an old name is a new policy", []step{better, remove("p"), owned}, "unchanged", taken},
		{"ALWAYS takes by priority", []step{owned, apply(policy("q", "b", always, ranked(1)))}, "", taken},
		{"and by scope", []step{owned, apply(policy("prod/q", "b", always, ranked(-1)))}, "", "RESERVED b prod/q"},
		{"not by specificity or name", []step{owned, apply(policy("o", "b", always, named("web")))}, "", kept},
		{"nor from a narrower scope", []step{seen, apply(policy("prod/p", "a")), apply(policy("q", "b", always, ranked(9)))}, "", "RESERVED a prod/p"},
		{"the best preemptor wins, not the best match",
			[]step{owned, apply(policy("n", "a", ranked(9)), policy("o", "a", always, ranked(1)), policy("q", "b", always, ranked(2)))}, "", taken},
		{"lowering the owner lets one in", []step{owned, apply(policy("q", "b", always)), apply(policy("p", "a", ranked(-1)))}, "", taken},
		{"a direct claim stays", []step{acquire("a1", plain), seen, apply(policy("prod/q", "b", always, ranked(9)))}, "", "HELD a"},
	})
}

func TestTakeover(t *testing.T) {
	const reserved, held = "RESERVED a p c1", "HELD a p c1"
	owned := all(apply(policy("p", "a", ranked(9), giving("c1"))), seen)
	holding := all(owned, acquire("a1", plain))
	own := rules.Terms{Preempt: true, Sticky: true, Config: []byte("own")}
	taken := all(owned, acquire("b1", own))
	runPolicyCases(t, []policyCase{
		{"another agent is refused", []step{owned, acquire("b1", plain)}, "CLAIM_HELD", reserved},
		{"a pick-up keeps the terms", []step{owned, acquire("a1", rules.Terms{Config: []byte("own")})}, "changed", held},
		{"a policy's claim cannot be disowned", []step{holding, letGo(true)}, "changed", reserved},
		{"lost with a lease", []step{holding, expire("a1")}, "", reserved},
		{"updated", []step{holding, update("a1", 2, rules.Amendment{Config: []byte("own")})}, "POLICY_OWNED", held},
		{"given", []step{holding, give("a1", 2, "b", "")}, "POLICY_OWNED", held},
		{"transferred", []step{holding, transfer("b", "")}, "POLICY_OWNED", held},
		{"or revoked", []step{holding, revoke}, "POLICY_OWNED", held},
		{"preempt takes it at any priority", []step{owned, preempt("b1", -1)}, "changed", "HELD b c1"},
		{"a holder drains first", []step{holding, acquire("b1", own)}, "CLAIM_DRAINING", "DRAINING a p c1 -> b"},
		{"and then the terms change", []step{holding, acquire("b1", own), letGo(false)}, "changed", "HELD b own"},
		{"a cancelled one leaves it to the policy", []step{holding, acquire("b1", own), cancel("b1"), letGo(false)}, "changed", reserved},
		{"the holder keeps its token", []step{holding, acquire("a1", own), update("a1", 2, rules.Amendment{})}, "unchanged", "HELD a own"},
		{"policies leave it alone", []step{taken, letGo(false), apply(policy("q", "a", always, ranked(99))), edited}, "changed", "RESERVED b own"},
		{"until it is disowned", []step{taken, letGo(true)}, "changed", reserved},
		{"or revoked, which names the next", []step{taken, revoke}, "changed", "DRAINING b own -> a"},
		{"a plain one ends with its lease", []step{owned, preempt("b1", 0), expire("b1")}, "", reserved},
		{"the best match gets it back", []step{taken, apply(policy("prod/q", "b")), letGo(true)}, "changed", "RESERVED b prod/q"},
	})
}

func TestPoliciesDrainHolders(t *testing.T) {
	p := apply(policy("p", "a", labelled(front), giving("c1")))
	holding := all(p, seen, acquire("a1", plain))
	rival := apply(policy("q", "b", always, ranked(1), giving("c2")))
	runPolicyCases(t, []policyCase{
		{"for a preempting policy", []step{holding, rival}, "", "DRAINING a p c1 -> b"},
		{"which gets it on release", []step{holding, rival, letGo(false)}, "changed", "RESERVED b q c2"},
		{"or at the timeout", []step{holding, rival, pass(drainTimeout)}, "", "RESERVED b q c2"},
		{"for a new agent", []step{holding, apply(policy("p", "b", giving("c2")))}, "", "DRAINING a p c1 pending -> b"},
		{"for nobody", []step{holding, relabelled}, "changed", "DRAINING a p c1"},
		{"which frees it with its config", []step{holding, remove("p"), letGo(false)}, "changed", "FREE c1"},
		{"a forget takes the config too", []step{holding, forget("", 0), letGo(false)}, "changed", "FREE"},
		{"a drain is never called off", []step{holding, rival, remove("q")}, "", "DRAINING a p c1"},
		{"but the owner keeps its right", []step{holding, apply(policy("r", "b", ranked(1))), rival, remove("q"), letGo(false)}, "changed", "RESERVED a p c1"},
		{"unless it was deleted meanwhile", []step{holding, apply(policy("r", "b", ranked(1))), remove("p"), p, letGo(false)}, "changed", "RESERVED b r"},
		{"a preemptor comes before the policies", []step{holding, rival, preempt("a2", 0), letGo(false)}, "changed", "HELD a c1"},
		{"within an agent the grant goes on",
			[]step{holding, apply(policy("q", "a", always, ranked(1), giving("c2"))), acquire("a1", plain)}, "unchanged", "HELD a q c2"},
		{"and so does its token", []step{holding, apply(policy("p", "a", giving("c2"))), release("a1", 2, false)}, "changed", "RESERVED a p c2"},
		{"a sharded agent's member is handed it", []step{join("s1", 0), holding, apply(policy("p", "s")), letGo(false)}, "changed", "HELD s p"},
	})
}
