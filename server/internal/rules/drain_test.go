package rules_test

import (
	"testing"
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

func TestEachCauseOfADrainAgainstEachEnd(t *testing.T) {
	const instant = time.Millisecond
	ends := []struct {
		name, outcome string
		step          func(holder string) step
	}{
		{"release", "changed", func(holder string) step { return release(holder, 1, false) }},
		{"lease end", "", func(holder string) step { return all(expire(holder), loops) }},
		{"timeout", "", func(string) step { return pass(instant) }},
	}
	thrice := func(claim string) [3]string { return [3]string{claim, claim, claim} }
	for _, c := range []struct {
		name, holder string
		cause        step
		draining     string
		after        [3]string // for each of ends
	}{
		{"transfer to an agent", "a1", all(acquire("a1", plain), transfer("b", "")),
			"DRAINING a a1#1 TRANSFERRED -> b", thrice("RESERVED b TRANSFERRED sticky")},
		{"transfer to a member", "a1", all(acquire("a1", plain), transfer("b", "b2")),
			"DRAINING a a1#1 TRANSFERRED -> b b2", thrice("HELD b b2#3 TRANSFERRED sticky")},
		{"revoke", "a1", all(acquire("a1", from("x")), revoke),
			"DRAINING a a1#1 REVOKED sticky source=x", thrice("FREE REVOKED")},
		{"preemption", "a1", all(acquire("a1", sticky), preempt("b1", 1)),
			"DRAINING a a1#1 PREEMPTED sticky -> b b1", thrice("HELD b b1#3 PREEMPTED priority=1")},
		{"pause of a plain claim", "a1", all(acquire("a1", plain), freeze("a")),
			"DRAINING a a1#1 PAUSED", [3]string{"FREE RELEASED", "FREE LEASE_ENDED", "FREE DRAIN_TIMED_OUT"}},
		{"pause of a sticky claim", "p1", all(join("p1", 0), loops, acquire("p1", sticky), join("p2", 1), loops),
			"DRAINING p p1#1 PAUSED sticky",
			[3]string{"RESERVED p RELEASED sticky", "RESERVED p LEASE_ENDED sticky", "RESERVED p DRAIN_TIMED_OUT sticky"}},
		{"rebalance", "s1", all(join("s1", 0), acquire("s1", sticky), join("s2", 0), report("s1", true), loops),
			"DRAINING s s1#1 REBALANCED sticky -> s s2", thrice("HELD s s2#3 REBALANCED sticky")},
	} {
		almost := all(c.cause, pass(drainTimeout-instant))
		cases := []claimCase{{c.name + " waits for the holder", []step{almost}, "", c.draining}}
		for i, end := range ends {
			cases = append(cases, claimCase{c.name + " ends by " + end.name, []step{almost, end.step(c.holder)}, end.outcome, c.after[i]})
		}
		runCases(t, cases)
	}
}

func TestWhileAClaimDrains(t *testing.T) {
	const draining = "DRAINING a a1#1 TRANSFERRED -> b b1"
	begun := all(acquire("a1", plain), transfer("b", "b1"))
	runCases(t, []claimCase{
		{"the holder asking again keeps its token", []step{begun, acquire("a1", plain)}, "unchanged", draining},
		{"it cannot update", []step{begun, update("a1", 1, rules.Amendment{Sticky: new(true)})}, "CLAIM_DRAINING", draining},
		{"or transfer", []step{begun, give("a1", 1, "a", "a2")}, "CLAIM_DRAINING", draining},
		{"the successor must wait", []step{begun, acquire("b1", plain)}, "CLAIM_HELD", draining},
		{"disowning does not cheat it", []step{begun, release("a1", 1, true)}, "changed", "HELD b b1#3 TRANSFERRED sticky"},
		{"no rival slips in before the loops", []step{begun, expire("a1"), acquire("a2", plain)}, "CLAIM_HELD", "RESERVED b TRANSFERRED sticky"},
		{"nor a sibling", []step{begun, expire("a1"), acquire("b2", plain)}, "CLAIM_HELD", "RESERVED b TRANSFERRED sticky"},
		{"but the successor may", []step{begun, expire("a1"), acquire("b1", plain)}, "changed", "HELD b b1#3 TRANSFERRED sticky"},
	})
}

func TestOverlappingCauses(t *testing.T) {
	held, lets := acquire("a1", sticky), release("a1", 1, false)
	runCases(t, []claimCase{
		{"an operator comes before an earlier preemptor", []step{held, preempt("b1", 1), transfer("p", ""), lets},
			"changed", "RESERVED p TRANSFERRED sticky"},
		{"and before a later one", []step{held, transfer("p", ""), preempt("b1", 1), lets}, "changed", "RESERVED p TRANSFERRED sticky"},
		{"a preemptor gets a revoked claim", []step{held, revoke, preempt("b1", 1), lets}, "changed", "HELD b b1#4 PREEMPTED priority=1"},
		{"whichever came first", []step{held, preempt("b1", 1), revoke, lets}, "changed", "HELD b b1#4 PREEMPTED priority=1"},
		{"without it, the revocation stands", []step{held, revoke, preempt("b1", 1), cancel("b1"), lets}, "changed", "FREE REVOKED"},
		{"a transfer replaces a transfer", []step{held, transfer("p", ""), transfer("b", ""), lets}, "changed", "RESERVED b TRANSFERRED sticky"},
		{"or a revocation", []step{held, revoke, transfer("b", ""), lets}, "changed", "RESERVED b TRANSFERRED sticky"},
		{"a revocation replaces a transfer", []step{held, transfer("b", ""), revoke, lets}, "changed", "FREE REVOKED"},
		{"a pause gains a successor", []step{held, freeze("a"), transfer("b", "b1"), lets}, "changed", "HELD b b1#4 TRANSFERRED sticky"},
		{"a confirmed pause ends any drain", []step{held, preempt("b1", 1), freeze("a"), confirm("a1"), loops}, "", "HELD b b1#3 PREEMPTED priority=1"},
		{"a transfer overtakes a rebalance", []step{join("s1", 0), acquire("s1", sticky), join("s2", 0), report("s1", true), loops, transfer("b", "")},
			"changed", "DRAINING s s1#1 TRANSFERRED sticky -> b"},
		{"a resume calls nothing off", []step{held, freeze("a"), resume("a"), loops}, "", "DRAINING a a1#1 PAUSED sticky"},
	})
}

func TestDrainTimeout(t *testing.T) {
	configure := func(agent string, d time.Duration) step {
		return event(func(w *world) { w.agents[agent].DrainTimeout = d.Milliseconds() })
	}
	const draining, free = "DRAINING a a1#1 REVOKED", "FREE REVOKED"
	begun := all(acquire("a1", plain), revoke)
	runCases(t, []claimCase{
		{"it is the holder's agent's", []step{configure("a", time.Minute), begun, pass(time.Minute - 1)}, "", draining},
		{"and not the successor's", []step{configure("b", time.Hour), acquire("a1", plain), transfer("b", ""), pass(drainTimeout)},
			"", "RESERVED b TRANSFERRED sticky"},
		{"it is never less than the TTL", []step{configure("a", time.Second), begun, pass(ttl - 1)}, "", draining},
		{"and then no more", []step{configure("a", time.Second), begun, pass(ttl)}, "", free},
		{"a new cause does not restart it", []step{begun, pass(drainTimeout - 1), transfer("b", ""), revoke, pass(1)}, "", free},
		{"only a drain has one", []step{acquire("a1", plain), decision(func(w *world, r rules.Record) (bool, error) { return rules.TimeOut(r, w.now), nil })},
			"unchanged", "HELD a a1#1 ACQUIRED"},
	})
}

func TestShortestTimeout(t *testing.T) {
	const pause = 20 * time.Second
	for _, c := range []struct {
		activity    tenurev1.Member_Activity
		drain, want time.Duration
	}{
		{tenurev1.Member_ACTIVE, 0, 0},
		{tenurev1.Member_ACTIVE, time.Minute, time.Minute},
		{tenurev1.Member_PAUSING, 0, pause},
		{tenurev1.Member_PAUSING, time.Minute, pause},
		{tenurev1.Member_PAUSING, time.Second, time.Second},
		{tenurev1.Member_PAUSED, time.Minute, 0},
	} {
		if got := rules.ShortestTimeout(&storev1.Member{Activity: c.activity, PauseTimeout: pause.Milliseconds()}, c.drain); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
