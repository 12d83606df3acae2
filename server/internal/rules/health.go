package rules

import (
	"fmt"
	"maps"
	"slices"
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Health says whether a member of an agent can be relied on, and why.
func Health(a *storev1.Agent, m *storev1.Member, live bool, now time.Time) (health tenurev1.Member_Health, reason string) {
	switch {
	case live && m.GetReport().GetUnhealthy():
		return tenurev1.Member_NOT_READY, "ReportedUnhealthy"
	case live:
		return tenurev1.Member_READY, "LeaseAlive"
	case deadFor(m, now) < NotReadyAfter(a):
		return tenurev1.Member_UNKNOWN, "LeaseExpired"
	default:
		return tenurev1.Member_NOT_READY, "GracePeriodExceeded"
	}
}

// Census counts an agent's members. Its zero value has counted none.
type Census struct {
	listed, live, ready, unknown int
	clusterIDs                   map[string]bool
}

// Count adds one of an agent's members, live or not.
func (c *Census) Count(a *storev1.Agent, m *storev1.Member, live bool, now time.Time) {
	health, _ := Health(a, m, live, now)
	c.listed++
	c.live += oneIf(live)
	c.ready += oneIf(health == tenurev1.Member_READY)
	c.unknown += oneIf(health == tenurev1.Member_UNKNOWN)
	if id := m.GetReport().GetClusterId(); live && id != "" {
		if c.clusterIDs == nil {
			c.clusterIDs = map[string]bool{}
		}
		c.clusterIDs[id] = true
	}
}

// Counts returns how many of the members have each health.
func (c *Census) Counts() *tenurev1.MemberCounts {
	return &tenurev1.MemberCounts{Ready: int32(c.ready), Unknown: int32(c.unknown), NotReady: int32(c.listed - c.ready - c.unknown)}
}

// Problems says what an operator should know of an agent, which may be nil, whose members have been
// counted. A dead member is no problem while others live, unless the agent expects more.
func (c *Census) Problems(a *storev1.Agent, ownsClaims bool) (problems []string) {
	expected := int(a.GetExpectedMembers())
	switch {
	case c.live == 0 && (ownsClaims || c.listed > 0 || expected > 0):
		problems = append(problems, "no member is alive")
	case c.ready < expected:
		problems = append(problems, fmt.Sprintf("only %d of %d expected members are ready", c.ready, expected))
	case c.ready < c.live:
		problems = append(problems, fmt.Sprintf("%d of %d live members report being unhealthy", c.live-c.ready, c.live))
	}
	if len(c.clusterIDs) > 1 {
		problems = append(problems, c.mismatch().message)
	}
	return problems
}

// condition is one of an agent's conditions, without its type.
type condition struct{ status, reason, message string }

// The statuses of a condition, as in Kubernetes.
const (
	isTrue    = "True"
	isFalse   = "False"
	isUnknown = "Unknown"
)

// Conditions returns the conditions of an agent whose members have been counted.
func (c *Census) Conditions(a *storev1.Agent) []*tenurev1.Agent_Condition {
	quorate, allReady := c.readiness(int(a.GetExpectedMembers()))
	return []*tenurev1.Agent_Condition{quorate.withType("Quorate"), allReady.withType("AllMembersReady"), c.mismatch().withType("ClusterIDMismatch")}
}

func (v condition) withType(conditionType string) *tenurev1.Agent_Condition {
	return &tenurev1.Agent_Condition{Type: conditionType, Status: v.status, Reason: v.reason, Message: v.message}
}

func (c *Census) readiness(expected int) (quorate, allReady condition) {
	// A count of whoever happens to be there proves nothing.
	if expected == 0 {
		v := condition{isUnknown, "NoExpectedMembers", "set expectedMembers to say how many members the agent should have"}
		return v, v
	}
	if c.listed == 0 {
		v := condition{isUnknown, "NoMembers", "the agent has no members"}
		return v, v
	}
	count := fmt.Sprintf("%d of %d members are ready, and %d unknown", c.ready, expected, c.unknown)
	switch {
	case 2*c.ready > expected:
		quorate = condition{isTrue, "MajorityReady", count}
	case 2*(c.ready+c.unknown) > expected:
		quorate = condition{isUnknown, "MembersUnknown", count}
	default:
		quorate = condition{isFalse, "MajorityNotReady", count}
	}
	if c.ready >= expected {
		return quorate, condition{isTrue, "AllMembersReady", count}
	}
	return quorate, condition{isFalse, "NotAllMembersReady", count}
}

func (c *Census) mismatch() condition {
	const shown = 5
	switch ids := slices.Sorted(maps.Keys(c.clusterIDs)); len(ids) {
	case 0:
		return condition{isUnknown, "NoClusterID", "no live member reports a cluster ID"}
	case 1:
		return condition{isFalse, "ClusterIDsAgree", fmt.Sprintf("every live member that reports a cluster ID reports %q", ids[0])}
	default:
		return condition{isTrue, "ClusterIDsDiffer", fmt.Sprintf("live members report %d cluster IDs: %q", len(ids), ids[:min(len(ids), shown)])}
	}
}
