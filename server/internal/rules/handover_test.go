package rules_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tenure-cp/tenure/server/internal/rules"
)

func TestTransfer(t *testing.T) {
	const held, reserved = "HELD a a1#1 ACQUIRED", "RESERVED b TRANSFERRED sticky"
	got := acquire("a1", plain)
	toB1 := give("a1", 1, "b", "b1")
	runCases(t, []claimCase{
		{"the holder needs no drain, and the terms go along",
			[]step{acquire("a1", rules.Terms{Source: "x", Priority: 3, Config: []byte("c")}), toB1},
			"changed", "HELD b b1#2 TRANSFERRED sticky source=x priority=3 config=c"},
		{"a retry is refused", []step{got, toB1, toB1}, "STALE_TOKEN", "HELD b b1#2 TRANSFERRED sticky"},
		{"so is a sibling", []step{got, give("a2", 1, "b", "")}, "STALE_TOKEN", held},
		{"with no holder it happens at once", []step{acquire("a1", sticky), expire("a1"), transfer("b", "")}, "changed", reserved},
		{"a free object has no claim to give", []step{transfer("b", "")}, "NOT_FOUND", "FREE"},
		{"the agent must exist", []step{got, transfer("z", "")}, "NOT_FOUND", held},
		{"for the holder too", []step{got, give("a1", 1, "z", "")}, "NOT_FOUND", held},
		{"the member must be the agent's", []step{got, transfer("b", "a2")}, "INVALID_ARGUMENT", held},
		{"a dead member leaves it reserved", []step{got, expire("b1"), toB1}, "changed", reserved},
		{"so does a paused one", []step{got, freeze("b"), toB1}, "changed", reserved},
		{"an evicted one", []step{got, evict("b1"), toB1}, "changed", reserved},
		{"an external one", []step{got, makeExternal("b1"), toB1}, "changed", reserved},
		{"and one that dies during the drain", []step{got, transfer("b", "b1"), expire("b1"), release("a1", 1, false)}, "changed", reserved},
		{"a sharded agent chooses the member", []step{got, join("s1", 0), give("a1", 1, "s", "")}, "changed", "HELD s s1#2 TRANSFERRED sticky"},
		{"and refuses a choice", []step{got, join("s1", 0), transfer("s", "s1")}, "INVALID_ARGUMENT", held},
	})
}

func TestRevoke(t *testing.T) {
	runCases(t, []claimCase{
		{"with no holder it happens at once", []step{acquire("a1", from("x")), expire("a1"), revoke}, "changed", "FREE REVOKED"},
		{"a free object stays so", []step{revoke}, "unchanged", "FREE"},
	})
}

func TestPreemption(t *testing.T) {
	const (
		held      = "HELD a a1#1 ACQUIRED priority=1"
		toB1      = "DRAINING a a1#1 PREEMPTED priority=1 -> b b1"
		withdrawn = "DRAINING a a1#1 PREEMPTED priority=1"
	)
	got, lets := acquire("a1", rules.Terms{Priority: 1}), release("a1", 1, false)
	asked := all(got, preempt("b1", 2))
	sourced := func(source string) step {
		return acquire("b1", rules.Terms{Preempt: true, Priority: 2, Source: source})
	}
	runCases(t, []claimCase{
		{"a higher priority starts a drain", []step{asked}, "CLAIM_DRAINING", toB1},
		{"an equal one does not", []step{got, preempt("b1", 1)}, "CLAIM_HELD", held},
		{"nor does priority alone", []step{got, acquire("b1", rules.Terms{Priority: 9})}, "CLAIM_HELD", held},
		{"nor the holder", []step{got, preempt("a1", 9)}, "unchanged", held},
		{"nor a paused member", []step{got, freeze("b"), preempt("b1", 9)}, "MEMBER_PAUSED", held},
		{"a sibling may", []step{got, preempt("a2", 2), lets}, "changed", "HELD a a2#3 PREEMPTED priority=2"},
		{"a free object is simply acquired", []step{preempt("b1", 2)}, "changed", "HELD b b1#1 ACQUIRED priority=2"},
		{"a reserved one is taken at once", []step{acquire("a1", sticky), expire("a1"), preempt("b1", 1)}, "changed", "HELD b b1#2 PREEMPTED priority=1"},
		{"asking again writes nothing", []step{asked, preempt("b1", 2), lets}, "changed", "HELD b b1#3 PREEMPTED priority=2"},
		{"the terms are the caller's", []step{
			acquire("a1", rules.Terms{Config: []byte("x")}), acquire("b1", rules.Terms{Preempt: true, Sticky: true, Priority: 2, Config: []byte("y")}), lets,
		}, "changed", "HELD b b1#3 PREEMPTED sticky priority=2 config=y"},
		{"a source survives", []step{acquire("a1", from("x")), sourced(""), lets}, "changed", "HELD b b1#3 PREEMPTED sticky source=x priority=2"},
		{"another is refused", []step{acquire("a1", from("x")), sourced("y")}, "SOURCE_CONFLICT", "HELD a a1#1 ACQUIRED sticky source=x"},
		{"even if the holder names its own late", []step{got, sourced("y"), acquire("a1", from("x")), lets},
			"changed", "RESERVED a RELEASED sticky source=x priority=1"},

		{"a higher preemptor displaces it", []step{asked, preempt("b2", 3)}, "CLAIM_DRAINING", withdrawn + " -> b b2"},
		{"an equal one is refused", []step{asked, preempt("b2", 2)}, "CLAIM_HELD", toB1},
		{"a cancel leaves the drain", []step{asked, cancel("b1")}, "changed", withdrawn},
		{"after which the hold simply ends", []step{asked, cancel("b1"), lets}, "changed", "FREE RELEASED"},
		{"only the preemptor can cancel", []step{asked, cancel("b2")}, "unchanged", toB1},
		{"a late cancel shows the grant", []step{asked, lets, cancel("b1")}, "unchanged", "HELD b b1#3 PREEMPTED priority=2"},
		{"even one that is only due", []step{asked, expire("a1"), cancel("b1")}, "changed", "HELD b b1#3 PREEMPTED priority=2"},
		{"the request ends with its lease", []step{asked, expire("b1")}, "", withdrawn},
		{"with an eviction", []step{asked, evict("b1")}, "", withdrawn},
		{"and with a pause", []step{asked, freeze("b")}, "", withdrawn},
		{"for good, though no write saw the pause", []step{
			asked, freezeBelow("b", ttl, nil, ""), turn("b"), confirm("b1"), resume("b"), turn("b"), lets,
		}, "changed", "FREE RELEASED"},
	})
}

func TestHistoryHasOneEntryForAHandoverAndOneForATimeout(t *testing.T) {
	w := newWorld()
	all(acquire("a1", plain), transfer("b", "b1"), release("a1", 1, false), preempt("a2", 1), expire("b1"), loops, revoke, pass(drainTimeout))(w)
	var got []string
	for _, c := range w.read().History {
		got = append(got, fmt.Sprintf("%s %s/%s by %q", c.GetReason(), c.GetAgent(), c.GetMemberName(), c.GetActor()))
	}
	want := []string{`ACQUIRED a/a1 by ""`, `TRANSFERRED b/b1 by "operator"`, `PREEMPTED a/a2 by ""`, `DRAIN_TIMED_OUT a/a2 by ""`, `REVOKED a/a2 by "operator"`}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
