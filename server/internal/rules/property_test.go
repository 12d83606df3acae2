package rules_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// TestMain seeds the property tests. -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// The background loops are operations like any other, so every rule meets them at every stage of their work.
func TestRandomOperationsKeepTheGuarantees(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		run := trial{T: t, w: newWorld()}
		all(expire("b2"), join("p1", 0), join("p2", 0), join("s1", 0), join("s2", 0), loops)(run.w)
		if run.chance("a stored placement", 2) {
			run.w.rebalance()
		}
		withPolicies := run.chance("policies", 2)
		for range 120 {
			if before := run.look(); withPolicies && run.chance("a policy operation", 3) {
				run.check(before, run.operatePolicies())
			} else {
				run.check(before, run.operate(before.claim))
			}
		}
		run.checkAtRest()
	})
}

// trial is one random history.
type trial struct {
	*rapid.T
	w       *world
	highest int64 // of the tokens so far
}

// moment is how a world stood before an operation.
type moment struct {
	claim     rules.Record
	successor *tenurev1.Claim_Successor
	stored    *storev1.Record
	members   map[string]*storev1.Member
	turned    map[string]time.Time
	draining  time.Duration // for how long the stored record has been
}

func (t *trial) look() moment {
	m := moment{claim: t.w.read(), stored: t.w.stored, members: maps.Clone(t.w.members), turned: maps.Clone(t.w.turned)}
	m.successor = rules.Successor(t.w, m.claim)
	if m.stored.Drain != nil {
		m.draining = t.w.now.Sub(t.w.drainSince)
	}
	return m
}

// allowed is what an operation is entitled to do.
type allowed struct {
	stopped string // this member has stopped, so its hold may end
	owner   bool   // the owner may change
}

func (t *trial) chance(label string, oneIn int) bool {
	return rapid.IntRange(1, oneIn).Draw(t.T, label) == oneIn
}

func pick[V any](t *trial, label string, values ...V) V {
	return rapid.SampledFrom(values).Draw(t.T, label)
}

// operate draws an operation and carries it out.
func (t *trial) operate(claim rules.Record) (l allowed) {
	w := t.w
	uid := pick(t, "member", w.live...)
	if claim.HolderUid != "" && t.chance("the holder instead", 3) {
		uid = claim.HolderUid
	}
	agent, token := uid[:1], claim.Token-pick[int64](t, "staleness", 0, 0, 0, 1)
	if claim.HolderUid == uid && claim.Token == token {
		l.stopped = uid
	}
	switch pick(t, "operation", "acquire", "rewrite", "arrange", "release", "preempt", "transfer", "tick", "restart", "confirm",
		"acquire", "rewrite", "arrange", "update", "give", "revoke", "cancel", "report", "freeze", "resume", "evict", "rebalance") {
	case "acquire":
		acquire(uid, rules.Terms{Sticky: t.chance("sticky", 2), Source: pick(t, "source", "", "", "", "x", "y")})(w)
	case "preempt":
		terms := rules.Terms{Preempt: true, Priority: pick[int32](t, "priority", 1, 2, 3), Sticky: t.chance("sticky", 2), Source: pick(t, "source", "", "", "x")}
		acquire(uid, terms)(w)
		return allowed{owner: terms.Priority > claim.Priority || claim.Policy != nil}
	case "release":
		l.owner = t.chance("disown", 3)
		release(uid, token, l.owner)(w)
		return allowed{l.stopped, l.owner && l.stopped != ""}
	case "give":
		to := pick(t, "to", w.live...)
		give(uid, token, to[:1], pick(t, "member", to, ""))(w)
		return allowed{l.stopped, l.stopped != ""}
	case "transfer":
		transfer(agent, pick(t, "member", uid, ""))(w)
		return allowed{owner: true}
	case "revoke":
		revoke(w)
		return allowed{owner: true}
	case "update":
		update(uid, token, rules.Amendment{Sticky: new(t.chance("sticky", 2)), Priority: new(int32(0))})(w)
	case "cancel":
		cancel(uid)(w)
	case "restart":
		all(expire(uid), join(fmt.Sprintf("%s-%d", agent, w.memberWrites), pick[int32](t, "priority", 0, 0, 1)))(w)
		return allowed{stopped: uid}
	case "confirm":
		confirm(uid)(w)
		return allowed{stopped: uid}
	case "report":
		report(uid, t.chance("unhealthy", 2))(w)
	case "evict":
		evict(uid)(w)
	case "freeze":
		freezeBelow(agent, time.Minute, pick(t, "below", nil, new(int32(1))), "")(w)
	case "resume":
		resume(agent)(w)
	case "tick":
		w.now = w.now.Add(pick(t, "time", time.Second, ttl, drainTimeout))
	case "arrange":
		if changed := w.arrange(agent); len(changed) > 0 {
			w.put(pick(t, "change", changed...))
		}
	case "rebalance":
		if w.placement != nil {
			w.rebalance()
		}
	case "rewrite":
		w.rewrite()
	}
	return allowed{}
}

// operatePolicies draws a change of policy or of facts, and carries it out.
func (t *trial) operatePolicies() allowed {
	owned := t.w.read().Policy != nil
	switch pick(t, "operation", "apply", "observe", "apply", "observe", "remove", "forget", "activate") {
	case "apply":
		apply(t.policy("x", "y"))(t.w)
	case "remove":
		remove(pick(t, "policy", "x", "y", "prod/x", "prod/y"))(t.w)
	case "observe":
		observe(rules.Observation{UID: pick(t, "uid", "u", "u", "v"), Labels: t.labels()})(t.w)
	case "forget":
		forget("", 0)(t.w)
	case "activate":
		activate(pick(t, "policy", "x", "y"))(t.w)
	}
	return allowed{owner: owned}
}

func (t *trial) check(was moment, l allowed) {
	w, before, after := t.w, was.claim, t.w.read()
	holder, live := w.Member(after.HolderUid)
	var (
		sameGrant = after.HolderUid == before.HolderUid && after.Token == before.Token
		ended     = before.HolderUid != "" && !sameGrant
		// A pause that ends too early is found below.
		paused    = w.members[before.HolderUid].GetActivity() == tenurev1.Member_PAUSED
		drain     = was.stored.GetDrain()
		handover  = drain.GetOrder() != nil || drain.GetPreemption() != nil
		disowned  = l.owner && was.successor.GetAgent() == before.Agent
		owner     = w.policies.Get(api.PolicyNameFromProto(after.Policy))
		stillSame = drain != nil && w.stored.HolderUid == was.stored.HolderUid && w.stored.Token == was.stored.Token
	)
	t.require(before, after, map[string]bool{
		"a holder is a live member of the owner, and not paused": after.HolderUid == "" ||
			live && holder.GetAgent() == after.Agent && holder.GetActivity() != tenurev1.Member_PAUSED,
		"only an active member is granted":             after.HolderUid == "" || sameGrant || holder.GetActivity() == tenurev1.Member_ACTIVE && !holder.GetEvicted(),
		"a hold ends only once its holder has stopped": !ended || l.stopped == before.HolderUid || paused || was.draining >= drainTimeout,
		"tokens rise":                               after.HolderUid == "" || sameGrant || after.Token > t.highest,
		"a handover has no FREE moment":             !ended || was.successor == nil || after.Agent == was.successor.GetAgent() || disowned,
		"a drain is not called off or restarted":    !stillSame || w.stored.GetDrain().GetRevision() == drain.GetRevision(),
		"a sticky claim stays with its agent":       !before.Sticky || after.Agent == before.Agent || l.owner || handover || before.Policy != nil,
		"a plain claim is never stored as reserved": w.stored.Agent == "" || w.stored.HolderUid != "" || w.stored.Sticky || w.stored.Policy != nil,
		"there is one config":                       after.Config == nil || after.ConfigId == "",
		"a policy has only what it matches, for its agent": after.Policy == nil || after.Drain != nil ||
			after.Reported() && owner.GetAgent() == after.Agent && naiveRank(owner, after.Facts.GetLabels()) != nil,
		"an IMMEDIATE config is never pending": after.Drain != nil || owner.GetActivation() != tenurev1.Policy_IMMEDIATE || w.config() == owner.GetConfigId(),
		"a matched object has an owner": after.Agent != "" || !after.Reported() || !slices.ContainsFunc(slices.Collect(w.policies.All()),
			func(p *storev1.Policy) bool { return naiveRank(p, after.Facts.GetLabels()) != nil }),
		"a stored source stays while it is owned": before.Source == "" || before.Source != was.stored.Source ||
			after.Agent == "" || after.Source == before.Source && after.Sticky || before.Policy == nil && after.Policy != nil,
		"at most one member works": t.count("p", tenurev1.Member_ACTIVE)+t.count("p", tenurev1.Member_PAUSING) <= 1,
	})
	t.highest = max(t.highest, after.Token)

	for _, uid := range w.live {
		from, to := was.members[uid].GetActivity(), w.members[uid].GetActivity()
		switch {
		case from == to, from == 0:
		case from == tenurev1.Member_ACTIVE && to == tenurev1.Member_PAUSING:
		case from == tenurev1.Member_PAUSING && to == tenurev1.Member_PAUSED && (l.stopped == uid || w.now.Sub(was.turned[uid]) >= drainTimeout):
		case from == tenurev1.Member_PAUSED && to == tenurev1.Member_ACTIVE && w.members[uid].ActiveToken > was.members[uid].ActiveToken:
		default:
			t.Fatalf("%s went from %s to %s", uid, from, to)
		}
	}
}

// checkAtRest lets time pass with no member cooperating. A freeze ends, and so must every drain.
func (t *trial) checkAtRest() {
	w, before := t.w, t.w.read()
	for _, uid := range slices.Clone(w.live) {
		if w.members[uid].GetEvicted() {
			all(expire(uid), join(uid+"'", 0))(w)
		}
	}
	all(loops, pass(time.Minute), pass(drainTimeout), pass(drainTimeout))(w)
	after, assignee := w.read(), rules.Assignee(w, "s", storeinfo.BucketOf(web, ""), false)
	t.require(before, after, map[string]bool{
		"no claim drains for ever":           after.Drain == nil,
		"one member works":                   t.count("p", tenurev1.Member_ACTIVE) == 1,
		"or all of them do":                  t.count("a", tenurev1.Member_ACTIVE)+t.count("s", tenurev1.Member_ACTIVE) == 4,
		"a sharded claim is where it should": after.Agent != "s" || !after.Sticky && after.Policy == nil || assignee == nil || after.HolderUid == assignee.GetUid(),
	})
}

func (t *trial) count(agent string, activity tenurev1.Member_Activity) (n int) {
	for _, m := range t.w.Roster(agent) {
		if m.GetActivity() == activity {
			n++
		}
	}
	return n
}

func (t *trial) require(before, after rules.Record, promises map[string]bool) {
	for promise, kept := range promises {
		if !kept {
			t.Fatalf("broken: %s\nbefore: %s\nafter:  %s", promise, t.w.describe(before), t.w.describe(after))
		}
	}
}
