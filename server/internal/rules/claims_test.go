package rules_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

var (
	plain  = rules.Terms{}
	sticky = rules.Terms{Sticky: true}
)

func from(source string) rules.Terms { return rules.Terms{Source: source} }

// claimCase is what comes of the last of some steps, and the claim afterwards.
type claimCase struct {
	name        string
	steps       []step
	want, claim string
}

func runCases(t *testing.T, cases []claimCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld()
			got := all(c.steps...)(w)
			if claim := w.describe(w.read()); got != c.want || claim != c.claim {
				t.Errorf("got  %s, leaving %s\nwant %s, leaving %s", got, claim, c.want, c.claim)
			}
		})
	}
}

func TestAcquire(t *testing.T) {
	full := rules.Terms{Sticky: true, Priority: 3, Config: []byte("x")}
	other := rules.Terms{Priority: 9, Config: []byte("y")}
	runCases(t, []claimCase{
		{"a free object is granted on the caller's terms", []step{acquire("a1", full)},
			"changed", "HELD a a1#1 ACQUIRED sticky priority=3 config=x"},
		{"the holder asking again changes nothing", []step{acquire("a1", full), acquire("a1", other)},
			"unchanged", "HELD a a1#1 ACQUIRED sticky priority=3 config=x"},
		{"a rival is refused", []step{acquire("a1", plain), acquire("b1", plain)}, "CLAIM_HELD", "HELD a a1#1 ACQUIRED"},
		{"so is a sibling", []step{acquire("a1", plain), acquire("a2", plain)}, "CLAIM_HELD", "HELD a a1#1 ACQUIRED"},
		{"a plain claim passes on with its lease", []step{acquire("a1", plain), expire("a1"), acquire("b1", plain)},
			"changed", "HELD b b1#2 ACQUIRED"},
		{"a sticky one does not", []step{acquire("a1", sticky), expire("a1"), acquire("b1", plain)},
			"CLAIM_HELD", "RESERVED a LEASE_ENDED sticky"},
		{"a pick-up keeps the terms", []step{acquire("a1", full), expire("a1"), acquire("a2", other)},
			"changed", "HELD a a2#2 ACQUIRED sticky priority=3 config=x"},
		{"a dead member is refused", []step{expire("a1"), acquire("a1", plain)}, "LEASE_ENDED", "FREE"},
		{"an unknown member is refused", []step{acquire("c1", plain)}, "LEASE_ENDED", "FREE"},
		{"an external member is refused", []step{makeExternal("a1"), acquire("a1", plain)}, "INVALID_ARGUMENT", "FREE"},
	})
}

func TestSource(t *testing.T) {
	const held = "HELD a a1#1 ACQUIRED sticky source=x"
	runCases(t, []claimCase{
		{"it makes the claim sticky", []step{acquire("a1", from("x"))}, "changed", held},
		{"the holder may be the first to name one", []step{acquire("a1", plain), acquire("a1", from("x"))}, "changed", held},
		{"so may a pick-up", []step{acquire("a1", sticky), expire("a1"), acquire("a2", from("x"))},
			"changed", "HELD a a2#2 ACQUIRED sticky source=x"},
		{"naming none never conflicts", []step{acquire("a1", from("x")), acquire("a1", plain)}, "unchanged", held},
		{"another conflicts even for the holder", []step{acquire("a1", from("x")), acquire("a1", from("y"))}, "SOURCE_CONFLICT", held},
		{"the member is checked first", []step{acquire("a1", from("x")), acquire("c1", from("y"))}, "LEASE_ENDED", held},
		{"then the owner", []step{acquire("a1", from("x")), acquire("b1", from("y"))}, "CLAIM_HELD", held},
		{"then the source, before the holder", []step{acquire("a1", from("x")), acquire("a2", from("y"))}, "SOURCE_CONFLICT", held},
		{"disowning clears it", []step{acquire("a1", from("x")), release("a1", 1, true), acquire("b1", from("y"))},
			"changed", "HELD b b1#3 ACQUIRED sticky source=y"},
	})
}

func TestRelease(t *testing.T) {
	const held = "HELD a a1#1 ACQUIRED"
	runCases(t, []claimCase{
		{"a plain claim is freed, and the object keeps its config",
			[]step{acquire("a1", rules.Terms{Priority: 2, Config: []byte("x")}), release("a1", 1, false)}, "changed", "FREE RELEASED config=x"},
		{"a sticky claim is reserved", []step{acquire("a1", sticky), release("a1", 1, false)}, "changed", "RESERVED a RELEASED sticky"},
		{"unless it is disowned", []step{acquire("a1", sticky), release("a1", 1, true)}, "changed", "FREE RELEASED"},
		{"only the holder may", []step{acquire("a1", plain), release("a2", 1, false)}, "unchanged", held},
		{"only with its token", []step{acquire("a1", plain), release("a1", 2, false)}, "unchanged", held},
		{"a retry leaves a later grant alone",
			[]step{acquire("a1", plain), release("a1", 1, false), acquire("a1", plain), release("a1", 1, false)},
			"unchanged", "HELD a a1#3 ACQUIRED"},
		{"a dead holder cannot disown", []step{acquire("a1", sticky), expire("a1"), release("a1", 1, true)},
			"unchanged", "RESERVED a LEASE_ENDED sticky"},
	})
}

func TestUpdate(t *testing.T) {
	all := rules.Amendment{Config: []byte("y"), Priority: new(int32(4)), Sticky: new(true)}
	const updated = "HELD a a1#1 ACQUIRED sticky priority=4 config=y"
	runCases(t, []claimCase{
		{"it keeps the token", []step{acquire("a1", plain), update("a1", 1, all)}, "changed", updated},
		{"the same again writes nothing", []step{acquire("a1", plain), update("a1", 1, all), update("a1", 1, all)}, "unchanged", updated},
		{"what is not given stays", []step{acquire("a1", plain), update("a1", 1, all), update("a1", 1, rules.Amendment{Priority: new(int32(0))})},
			"changed", "HELD a a1#1 ACQUIRED sticky config=y"},
		{"an empty config is a config", []step{acquire("a1", plain), update("a1", 1, rules.Amendment{Config: []byte{}})},
			"changed", "HELD a a1#1 ACQUIRED config="},
		{"a stale token is refused", []step{acquire("a1", plain), update("a1", 2, all)}, "STALE_TOKEN", "HELD a a1#1 ACQUIRED"},
		{"another member is refused", []step{acquire("a1", plain), update("a2", 1, all)}, "STALE_TOKEN", "HELD a a1#1 ACQUIRED"},
		{"a dead holder is refused", []step{acquire("a1", plain), expire("a1"), update("a1", 1, all)}, "LEASE_ENDED", "FREE LEASE_ENDED"},
		{"a source is sticky for good", []step{acquire("a1", from("x")), update("a1", 1, rules.Amendment{Sticky: new(false)})},
			"INVALID_ARGUMENT", "HELD a a1#1 ACQUIRED sticky source=x"},
	})
}

func TestRefusalNamesTheOwner(t *testing.T) {
	w := newWorld()
	acquire("a1", from("x"))(w)
	_, err := rules.Acquire(w, w.read(), "b1", plain, w.now)
	got, _ := api.AsError(err)
	if got.Agent != "a" || got.MemberName != "a1" || got.Source != "x" {
		t.Errorf("got %+v, want agent a, member a1 and source x", *got)
	}
}

func TestHistoryKeepsTheLastEight(t *testing.T) {
	w := newWorld()
	for _, uid := range []string{"a1", "a2", "b1", "b2"} {
		acquire(uid, plain)(w)
		release(uid, w.revision, false)(w)
	}
	acquire("a1", plain)(w)
	expire("a1")(w)
	var got []string
	for _, change := range w.read().History {
		got = append(got, change.GetReason().String()+" "+change.GetMemberName())
	}
	want := []string{"ACQUIRED a2", "RELEASED a2", "ACQUIRED b1", "RELEASED b1", "ACQUIRED b2", "RELEASED b2", "ACQUIRED a1", "LEASE_ENDED a1"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyOldFreeClaimsAreSwept(t *testing.T) {
	w := newWorld()
	later := w.now.Add(time.Second)
	acquire("a1", sticky)(w)
	release("a1", 1, false)(w)
	if rules.Sweepable(w.read(), later) {
		t.Error("a reserved claim is sweepable")
	}
	acquire("a1", plain)(w)
	release("a1", 3, true)(w)
	if rules.Sweepable(w.read(), w.now) || !rules.Sweepable(w.read(), later) {
		t.Error("a free claim must be sweepable once the cutoff has passed it, and no sooner")
	}
}
