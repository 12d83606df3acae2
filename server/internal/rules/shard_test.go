package rules_test

import (
	"math"
	"strconv"
	"testing"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

func TestSharding(t *testing.T) {
	// s1 is the only member that can have a share.
	pair := all(join("s1", 0), join("s2", 0), report("s2", true))
	got := all(pair, acquire("s1", sticky))
	const held = "HELD s s1#1 ACQUIRED sticky"
	runCases(t, []claimCase{
		{"the assignee acquires", []step{got}, "changed", held},
		{"another member wins a free object for it", []step{pair, acquire("s2", from("x"))}, "NOT_ASSIGNED", "HELD s s1#1 ASSIGNED sticky source=x"},
		{"and changes nothing of a held one", []step{got, acquire("s2", plain)}, "NOT_ASSIGNED", held},
		{"another agent is refused as ever", []step{got, acquire("b1", plain)}, "CLAIM_HELD", held},
		{"plain claims are not sharded", []step{pair, acquire("s2", plain), loops}, "", "HELD s s2#1 ACQUIRED"},
		{"until they turn sticky", []step{pair, acquire("s2", plain), update("s2", 1, rules.Amendment{Sticky: new(true)})},
			"changed", "DRAINING s s2#1 REBALANCED sticky -> s s1"},
		{"a dead member's share moves at once", []step{got, report("s2", false), expire("s1"), loops}, "", "HELD s s2#2 ASSIGNED sticky"},
		{"with no ready member it stays reserved", []step{got, expire("s1"), loops, acquire("s2", plain)}, "NOT_ASSIGNED", "RESERVED s LEASE_ENDED sticky"},
		{"until one is", []step{got, expire("s1"), loops, report("s2", false), loops}, "", "HELD s s2#3 ASSIGNED sticky"},
		{"a holder keeps what nobody else can take", []step{got, report("s1", true), loops}, "", held},
		{"a release only renews the grant", []step{got, release("s1", 1, false)}, "changed", "HELD s s1#2 ASSIGNED sticky"},
		{"disowning frees it", []step{got, release("s1", 1, true)}, "changed", "FREE RELEASED"},
	})
}

func TestShardKeysAndWeights(t *testing.T) {
	pair := all(join("s1", 0), join("s2", 0), report("s2", true))
	keyed := rules.Terms{Sticky: true, ShardKey: "k", Weight: 5}
	got := all(pair, acquire("s1", keyed))
	keyHeldBy := func(uids ...string) step {
		return func(w *world) string {
			w.keyHolders = uids
			return ""
		}
	}
	const held = "HELD s s1#1 ACQUIRED sticky key=k weight=5"
	runCases(t, []claimCase{
		{"an acquire sets them", []step{got}, "changed", held},
		{"a plain claim refuses a key", []step{pair, acquire("s1", rules.Terms{ShardKey: "k"})}, "INVALID_ARGUMENT", "FREE"},
		{"and so does an agent that is not SHARDED", []step{acquire("a1", keyed)}, "INVALID_ARGUMENT", "FREE"},
		{"an update replaces them", []step{got, update("s1", 1, rules.Amendment{ShardKey: new(""), Weight: new(int32(2))})},
			"changed", "HELD s s1#1 ACQUIRED sticky weight=2"},
		{"a claim that turns plain loses its key", []step{got, update("s1", 1, rules.Amendment{Sticky: new(false)})}, "changed", "HELD s s1#1 ACQUIRED weight=5"},
		{"and cannot be given one", []step{got, update("s1", 1, rules.Amendment{Sticky: new(false), ShardKey: new("j")})}, "INVALID_ARGUMENT", held},
		{"a free claim has neither", []step{got, release("s1", 1, true)}, "changed", "FREE RELEASED"},
		{"nothing is granted while another member has the key", []step{pair, keyHeldBy("s1", "s2"), acquire("s1", keyed), loops},
			"", "RESERVED s ASSIGNED sticky key=k weight=5"},
		{"unless that one is dead", []step{pair, keyHeldBy("s2"), expire("s2"), acquire("s1", keyed)}, "changed", held},
		{"a key that another member has yet to let go of drains the claim", []step{got, keyHeldBy("s2"), update("s1", 1, rules.Amendment{ShardKey: new("j")})},
			"changed", "DRAINING s s1#1 REBALANCED sticky key=j weight=5"},
		{"and so does a key that nobody can take yet", []step{got, report("s1", true), update("s1", 1, rules.Amendment{ShardKey: new("j")})},
			"changed", "DRAINING s s1#1 REBALANCED sticky key=j weight=5"},
		{"a preemptor brings its own", []step{acquire("a1", plain), pair,
			acquire("s1", rules.Terms{Sticky: true, Preempt: true, Priority: 1, ShardKey: "k", Weight: 5}), release("a1", 1, false)},
			"changed", "HELD s s1#3 PREEMPTED sticky priority=1 key=k weight=5"},
	})
}

func TestNotAssignedNamesTheAssignee(t *testing.T) {
	w := newWorld()
	all(join("s1", 0), join("s2", 0), report("s2", true))(w)
	_, err := rules.Acquire(w, w.read(), "s2", sticky, w.now)
	if got, _ := api.AsError(err); got.Agent != "s" || got.MemberName != "s1" {
		t.Errorf("got %+v, want agent s and member s1", *got)
	}
}

// assignees returns the assignee of each of 10,000 objects.
func assignees(w *world) []string {
	names := make([]string, 10_000)
	for i := range names {
		names[i] = rules.Assignee(w, "s", storeinfo.BucketOf(api.Object{Kind: "ConfigMap", Name: "web-" + strconv.Itoa(i)}, ""), false).GetName()
	}
	return names
}

func TestWithNoPlacementSharesAreRoughlyEvenAndOnlyOneMembersMove(t *testing.T) {
	t.Parallel()
	five := all(join("s1", 0), join("s2", 0), join("s3", 0), join("s4", 0), join("s5", 0))
	w := newWorld()
	five(w)
	before := assignees(w)
	w.join("s6", 0)
	after := assignees(w)

	for members, names := range map[int][]string{5: before, 6: after} {
		shares := map[string]float64{}
		for _, name := range names {
			shares[name] += float64(members) / float64(len(names))
		}
		for name, share := range shares {
			if math.Abs(share-1) > 0.15 || len(shares) != members {
				t.Errorf("%s has %.2f of an even share, and %d of %d members have one", name, share, len(shares), members)
			}
		}
	}
	for i := range before {
		if after[i] != before[i] && after[i] != "s6" {
			t.Fatalf("s6 joined, and object %d moved from %s to %s", i, before[i], after[i])
		}
	}

	for name, leave := range map[string]step{
		"dead": expire("s6"), "unhealthy": report("s6", true), "external": makeExternal("s6"), "evicted": evict("s6"),
		"pausing": all(freezeBelow("s", ttl, new(int32(0)), ""), loops),
	} {
		w := newWorld()
		all(join("s6", -1), five, leave)(w)
		for i, got := range assignees(w) {
			if got != before[i] {
				t.Fatalf("s6 is %s, and object %d goes to %s rather than %s", name, i, got, before[i])
			}
		}
	}
}

func TestSpellingDoesNotChangeTheAssignee(t *testing.T) {
	w := newWorld()
	all(join("s1", 0), join("s2", 0), join("s3", 0))(w)
	for i := range 50 {
		one := api.Object{Kind: "ConfigMap", Name: strconv.Itoa(i)}
		other := api.Object{Cluster: "default", Group: "core", Kind: "configmap", Name: one.Name}
		if rules.Assignee(w, "s", storeinfo.BucketOf(one, ""), false) != rules.Assignee(w, "s", storeinfo.BucketOf(other, ""), false) {
			t.Fatalf("%s has two assignees", one)
		}
	}
}
