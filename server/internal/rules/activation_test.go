package rules_test

import (
	"testing"
	"time"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

// activationCase gives the config that its steps leave under each activation.
type activationCase struct {
	name                            string
	steps                           []step
	immediate, lazy, lazyAfterFirst string
}

func activationCases(a tenurev1.Policy_Activation) []activationCase {
	p := func(config string) step { return apply(policy("p", "a", activated(a), giving(config))) }
	rival := apply(policy("q", "b", always, ranked(1), activated(a), giving("c2")))
	created := func(d time.Duration) step {
		return func(w *world) string { return observe(rules.Observation{CreateTime: w.now.Add(d)})(w) }
	}
	first := all(p("c1"), seen)
	waiting, holding := all(first, p("c2")), all(first, acquire("a1", plain))
	own := acquire("b1", rules.Terms{Preempt: true, Sticky: true, Config: []byte("own")})
	const waits = "c1 pending"
	return []activationCase{
		{"policy first", []step{first}, "c1", "c1", "c1"},
		{"object first", []step{seen, p("c1")}, "c1", "pending", "c1"},
		{"object first, then edited", []step{seen, p("c1"), edited}, "c1", "c1", "c1"},
		{"an old object reported late", []step{p("c1"), created(-time.Millisecond)}, "c1", "pending", "c1"},
		{"one of the same second", []step{pass(time.Second / 2), p("c1"), created(-time.Second / 2)}, "c1", "c1", "c1"},
		{"one older than only the priority",
			[]step{p("c1"), pass(time.Hour), apply(policy("p", "a", activated(a), giving("c1"), ranked(1))), created(-time.Minute)}, "c1", "c1", "c1"},
		{"one older than the new config", []step{p("c1"), pass(time.Hour), p("c2"), created(-time.Minute)}, "c2", "pending", "c2"},
		{"a first config after none", []step{p(""), seen, p("c1")}, "c1", "pending", "c1"},

		{"policy edited", []step{waiting}, "c2", waits, waits},
		{"and edited back", []step{waiting, p("c1")}, "c1", "c1", "c1"},
		{"to have no config", []step{first, p("")}, "", waits, waits},
		{"to be IMMEDIATE", []step{waiting, apply(policy("p", "a", giving("c2")))}, "c2", "c2", "c2"},
		{"then a new fingerprint", []step{waiting, edited}, "c2", "c2", "c2"},
		{"then a user's label", []step{waiting, relabelled}, "c2", "c2", "c2"},
		{"then an internal label",
			[]step{waiting, observe(rules.Observation{Labels: map[string]string{"tier": "front", "tenure.internal/x": "y"}})}, "c2", waits, waits},
		{"then a repeated report", []step{waiting, seen, observe(rules.Observation{UID: "u", Version: 9, Labels: front})}, "c2", waits, waits},
		{"then a restart", []step{holding, p("c2"), expire("a1"), acquire("a2", plain)}, "c2", waits, waits},
		{"then activated", []step{waiting, activate("p")}, "c2", "c2", "c2"},
		{"then another is activated", []step{waiting, apply(policy("r", "a", giving("c3"))), activate("r")}, "c2", waits, waits},
		{"then the object is made again", []step{waiting, forget("", 0), seen}, "c2", "c2", "c2"},
		{"an earlier edit does not count", []step{first, edited, p("c2")}, "c2", waits, waits},

		{"deleted", []step{first, remove("p")}, "c1", "c1", "c1"},
		{"and made again", []step{first, remove("p"), p("c2")}, "c2", waits, waits},
		{"after the object was forgotten", []step{first, remove("p"), forget("", 0), seen, p("c2")}, "c2", "pending", "c2"},

		{"preempted", []step{first, rival}, "c2", waits, waits},
		{"then edited", []step{first, rival, edited}, "c2", "c2", "c2"},
		{"preempted from a holder", []step{holding, rival, letGo(false)}, "c2", waits, waits},
		{"an edit in the drain spares the holder", []step{holding, rival, edited, activate("q")}, "c1", "c1", "c1"},
		{"and counts for the successor", []step{holding, rival, edited, letGo(false)}, "c2", "c2", "c2"},
		{"even if the holder dies", []step{holding, rival, edited, expire("a1")}, "c2", "c2", "c2"},
		{"but not for a later config",
			[]step{holding, rival, edited, apply(policy("q", "b", always, ranked(1), activated(a), giving("c3"))), letGo(false)}, "c3", waits, waits},

		{"taken over", []step{first, own, p("c2"), edited, activate("p")}, "own", "own", "own"},
		{"and given back", []step{first, own, letGo(true)}, "c1", "own pending", "own pending"},
		{"then edited", []step{first, own, letGo(true), edited}, "c1", "c1", "c1"},
		{"taken over with no config", []step{first, preempt("b1", 0), p("c2"), letGo(false)}, "c2", waits, waits},
		{"claimed before any config", []step{acquire("b1", plain), first, letGo(false)}, "c1", "pending", "c1"},
	}
}

func TestActivation(t *testing.T) {
	for column, a := range []tenurev1.Policy_Activation{tenurev1.Policy_IMMEDIATE, tenurev1.Policy_LAZY, tenurev1.Policy_LAZY_AFTER_FIRST} {
		for _, c := range activationCases(a) {
			t.Run(a.String()+"/"+c.name, func(t *testing.T) {
				w := newWorld()
				all(c.steps...)(w)
				if got, want := w.config(), []string{c.immediate, c.lazy, c.lazyAfterFirst}[column]; got != want {
					t.Errorf("got %q, want %q", got, want)
				}
			})
		}
	}
}
