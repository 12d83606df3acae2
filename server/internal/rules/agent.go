package rules

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	defaultNotReadyAfter = 5 * time.Minute
	defaultDrainTimeout  = 30 * time.Second
)

// NotReadyAfter returns how long an agent's dead members stay UNKNOWN.
func NotReadyAfter(a *storev1.Agent) time.Duration {
	return cmp.Or(time.Duration(a.GetNotReadyAfter())*time.Millisecond, defaultNotReadyAfter)
}

// DrainTimeout returns an agent's drain timeout.
func DrainTimeout(a *storev1.Agent) time.Duration {
	return cmp.Or(time.Duration(a.GetDrainTimeout())*time.Millisecond, defaultDrainTimeout)
}

// RebalanceDelay returns how long a member that joins a SHARDED agent takes nothing from live members.
func RebalanceDelay(a *storev1.Agent) time.Duration {
	return time.Duration(a.GetRebalanceDelay()) * time.Millisecond
}

// RejoinGrace returns how long the share of a member that leaves a SHARDED agent is kept for it.
func RejoinGrace(a *storev1.Agent) time.Duration {
	return time.Duration(a.GetRejoinGrace()) * time.Millisecond
}

// revise returns a copy of an agent to change. If there is none, it returns a new one.
func revise(a *storev1.Agent, name string, now time.Time) *storev1.Agent {
	if a == nil {
		return &storev1.Agent{Name: name, CreateTime: now.UnixMilli(), Generation: 1}
	}
	next := proto.CloneOf(a)
	next.Generation++
	return next
}

// NewAgent returns an agent for a policy to name. Its mode is open until a register, or an apply that gives one.
func NewAgent(name string, now time.Time) *storev1.Agent { return revise(nil, name, now) }

// Join returns the agent that a member registers with, which is a itself unless
// there is something to store.
func Join(a *storev1.Agent, name string, mode tenurev1.Agent_Mode, now time.Time) (*storev1.Agent, error) {
	if a.GetMode() == tenurev1.Agent_MODE_UNSPECIFIED {
		next := revise(a, name, now)
		next.Mode = cmp.Or(mode, tenurev1.Agent_ALL_ACTIVE)
		return next, nil
	}
	if mode != tenurev1.Agent_MODE_UNSPECIFIED && mode != a.GetMode() {
		return nil, &api.Error{Reason: api.ReasonModeMismatch, Agent: name, Message: fmt.Sprintf(
			"agent %q is %s, not %s; register without a mode, or stop its members and apply the new one", name, a.GetMode(), mode)}
	}
	return a, nil
}

// ApplyAgent returns an agent with these settings, which is the stored one unless something changes.
func ApplyAgent(v View, settings *storev1.Agent, now time.Time) (*storev1.Agent, error) {
	name := settings.GetName()
	a := v.Agent(name)
	set, err := nextSet(a.GetSet(), settings.Set, fmt.Sprintf("agent %q", name))
	if err != nil {
		return nil, err
	}
	mode := cmp.Or(settings.GetMode(), a.GetMode())
	if a == nil {
		mode = cmp.Or(mode, tenurev1.Agent_ALL_ACTIVE)
	}
	if mode != a.GetMode() {
		if roster := v.Roster(name); len(roster) > 0 {
			return nil, inUse(name, fmt.Sprintf("has live members, such as %q, so it must stay %s; stop them first", roster[0].GetName(), a.GetMode()))
		}
	} else if settings.GetExpectedMembers() == a.GetExpectedMembers() && (settings.Set == nil || settings.GetSet() == a.GetSet()) &&
		NotReadyAfter(settings) == NotReadyAfter(a) && DrainTimeout(settings) == DrainTimeout(a) &&
		RebalanceDelay(settings) == RebalanceDelay(a) && RejoinGrace(settings) == RejoinGrace(a) {
		return a, nil
	}
	next := revise(a, name, now)
	next.Mode, next.ExpectedMembers, next.Set = mode, settings.GetExpectedMembers(), set
	next.NotReadyAfter, next.DrainTimeout = settings.GetNotReadyAfter(), settings.GetDrainTimeout()
	next.RebalanceDelay, next.RejoinGrace = settings.GetRebalanceDelay(), settings.GetRejoinGrace()
	return next, nil
}

// SetFreeze returns a copy of an agent with a freeze, or with none if it is nil. A
// freeze is no setting, so the etag stays and an apply leaves it alone.
func SetFreeze(a *storev1.Agent, freeze *storev1.Freeze) *storev1.Agent {
	next := proto.CloneOf(a)
	next.Freeze = freeze
	return next
}

// Uses is one example of each thing that an agent still has. Its zero value is nothing.
type Uses struct {
	Member string
	Policy api.PolicyName
	Claim  *api.Object
}

// DeleteAgent refuses to delete an agent that is in use.
func DeleteAgent(name string, uses Uses) error {
	var why string
	switch {
	case uses.Member != "":
		why = fmt.Sprintf("has live members, such as %q; stop them first", uses.Member)
	case uses.Policy.Name != "":
		why = fmt.Sprintf("has policies, such as %q; delete them first", uses.Policy)
	case uses.Claim != nil:
		why = fmt.Sprintf("owns or is due to get objects, such as %s; transfer or revoke them first", uses.Claim)
	default:
		return nil
	}
	return inUse(name, why)
}

func inUse(name, why string) error {
	return &api.Error{Reason: api.ReasonAgentInUse, Agent: name, Message: fmt.Sprintf("agent %q %s", name, why)}
}

// CheckEtag refuses an etag that is given and is not the current one of what.
func CheckEtag(given, current, what string) error {
	if given != "" && given != current {
		return api.Errorf(api.ReasonEtagMismatch, "%s has changed since etag %q was read; read it again, and decide again", what, given)
	}
	return nil
}

// NoSuchAgent returns the error for an agent that does not exist.
func NoSuchAgent(name string) error {
	return &api.Error{Reason: api.ReasonNotFound, Agent: name, Message: fmt.Sprintf("there is no agent %q; list the agents to see their names", name)}
}
