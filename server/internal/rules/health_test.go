package rules_test

import (
	"strings"
	"testing"
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

// conditions returns the statuses for members written as "ready", "sick", "unknown"
// or "gone", each perhaps followed by ":" and a cluster ID.
func conditions(expected int32, members string) map[string]string {
	agent, now := &storev1.Agent{ExpectedMembers: expected}, time.Unix(1e9, 0)
	var census rules.Census
	for member := range strings.FieldsSeq(members) {
		state, clusterID, _ := strings.Cut(member, ":")
		m := &storev1.Member{Report: &tenurev1.Report{ClusterId: clusterID, Unhealthy: state == "sick"}}
		if state == "gone" {
			m = rules.RecordDeath(m, now.Add(-time.Hour))
		}
		census.Count(agent, m, state == "ready" || state == "sick", now)
	}
	statuses := map[string]string{}
	for _, c := range census.Conditions(agent) {
		statuses[c.GetType()] = c.GetStatus()
	}
	return statuses
}

func TestQuorumAndReadiness(t *testing.T) {
	for _, c := range []struct {
		expected                   int32
		members, quorate, allReady string
	}{
		{0, "ready ready ready", "Unknown", "Unknown"},
		{3, "", "Unknown", "Unknown"},
		{1, "ready", "True", "True"},
		{3, "ready ready ready", "True", "True"},
		{3, "ready ready ready gone", "True", "True"},
		{3, "ready ready ready ready", "True", "True"},
		{3, "ready ready", "True", "False"},
		{3, "ready ready unknown", "True", "False"},
		{3, "ready unknown gone", "Unknown", "False"},
		{3, "unknown unknown", "Unknown", "False"},
		{3, "ready", "False", "False"},
		{3, "ready sick gone", "False", "False"},
		{3, "gone", "False", "False"},
		{4, "ready ready ready sick", "True", "False"},
		{4, "ready ready unknown", "Unknown", "False"},
		{4, "ready ready sick sick", "False", "False"},
		{4, "ready unknown", "False", "False"},
	} {
		if got := conditions(c.expected, c.members); got["Quorate"] != c.quorate || got["AllMembersReady"] != c.allReady {
			t.Errorf("%q of %d: got %v, want %s and %s", c.members, c.expected, got, c.quorate, c.allReady)
		}
	}
}

func TestClusterIDMismatch(t *testing.T) {
	for members, want := range map[string]string{
		"":                         "Unknown",
		"ready ready":              "Unknown",
		"ready unknown:x gone:y":   "Unknown",
		"ready:x ready:x ready":    "False",
		"ready:x unknown:y gone:z": "False",
		"ready:x ready:y":          "True",
		"ready:x sick:y":           "True",
	} {
		if got := conditions(0, members)["ClusterIDMismatch"]; got != want {
			t.Errorf("%q: got %s, want %s", members, got, want)
		}
	}
}
