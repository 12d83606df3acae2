package rules_test

import (
	"testing"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

const (
	noMode    = tenurev1.Agent_MODE_UNSPECIFIED
	allActive = tenurev1.Agent_ALL_ACTIVE
	sharded   = tenurev1.Agent_SHARDED
)

// describeChange writes the refusal, or else the agent's mode and whether there is something to store.
func describeChange(before, after *storev1.Agent, err error) string {
	switch {
	case err != nil:
		return string(api.ReasonOf(err))
	case after == before:
		return "unchanged " + after.GetMode().String()
	default:
		return "changed " + after.GetMode().String()
	}
}

func TestJoin(t *testing.T) {
	for _, c := range []struct {
		agent *storev1.Agent
		mode  tenurev1.Agent_Mode
		want  string
	}{
		{nil, noMode, "changed ALL_ACTIVE"},
		{nil, sharded, "changed SHARDED"},
		{&storev1.Agent{}, sharded, "changed SHARDED"},
		{&storev1.Agent{Mode: sharded}, noMode, "unchanged SHARDED"},
		{&storev1.Agent{Mode: sharded}, sharded, "unchanged SHARDED"},
		{&storev1.Agent{Mode: sharded}, allActive, "MODE_MISMATCH"},
	} {
		joined, err := rules.Join(c.agent, "a", c.mode, time.Unix(1e9, 0))
		if got := describeChange(c.agent, joined, err); got != c.want {
			t.Errorf("%v as %s: got %s, want %s", c.agent, c.mode, got, c.want)
		}
	}
}

func TestApplyAgent(t *testing.T) {
	for _, c := range []struct {
		settings *storev1.Agent
		want     string
	}{
		{&storev1.Agent{Name: "new"}, "changed ALL_ACTIVE"},
		{&storev1.Agent{Name: "s"}, "unchanged SHARDED"},
		{&storev1.Agent{Name: "s", DrainTimeout: drainTimeout.Milliseconds()}, "unchanged SHARDED"},
		{&storev1.Agent{Name: "s", DrainTimeout: 1}, "changed SHARDED"},
		{&storev1.Agent{Name: "s", NotReadyAfter: 1}, "changed SHARDED"},
		{&storev1.Agent{Name: "s", Mode: allActive}, "changed ALL_ACTIVE"},
		{&storev1.Agent{Name: "a", Mode: allActive, ExpectedMembers: 3}, "changed ALL_ACTIVE"},
		{&storev1.Agent{Name: "a", Mode: sharded}, "AGENT_IN_USE"},
	} {
		w := newWorld()
		applied, err := rules.ApplyAgent(w, c.settings, w.now)
		if got := describeChange(w.Agent(c.settings.Name), applied, err); got != c.want {
			t.Errorf("%v: got %s, want %s", c.settings, got, c.want)
		}
	}
}

func TestApplyResetsWhatItOmitsAndLeavesAFreeze(t *testing.T) {
	w := newWorld()
	w.agents["a"].ExpectedMembers, w.agents["a"].DrainTimeout = 3, 1
	freeze("a")(w)
	got, err := rules.ApplyAgent(w, &storev1.Agent{Name: "a"}, w.now)
	if err != nil || got.GetExpectedMembers() != 0 || rules.DrainTimeout(got) != drainTimeout || rules.FreezeOf(got, w.now) == nil {
		t.Errorf("got %v, %v", got, err)
	}
}
