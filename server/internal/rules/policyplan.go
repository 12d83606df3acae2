package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
)

// PolicyEdit puts or deletes one policy.
type PolicyEdit struct {
	Name     api.PolicyName
	Etag     string          // may be empty
	Settings *storev1.Policy // nil deletes it
	Config   []byte          // that Settings.ConfigId names

	NoAdoption bool        // as in ApplyPoliciesRequest
	Allowed    PolicyCheck // of the policy before the edit, and after it
}

// PolicyCheck refuses a policy that a caller may not manage. A nil one refuses none.
type PolicyCheck func(*storev1.Policy) error

// Check applies the check to the policy that has a name. One that does not exist is judged by that name alone.
func (allowed PolicyCheck) Check(name api.PolicyName, p *storev1.Policy) error {
	if allowed == nil {
		return nil
	}
	return allowed(cmp.Or(p, &storev1.Policy{Namespace: name.Namespace, Name: name.Name}))
}

// apply returns what the edit makes of the stored policy. Nil stands for none, on both sides.
func (edit PolicyEdit) apply(current *storev1.Policy, etag string, version int64, now time.Time) (next *storev1.Policy, err error) {
	what := fmt.Sprintf("policy %q", edit.Name)
	if err := cmp.Or(edit.Allowed.Check(edit.Name, edit.Settings), edit.Allowed.Check(edit.Name, current)); err != nil {
		return nil, err
	}
	if current == nil && edit.Settings == nil {
		return nil, NoSuchPolicy(edit.Name)
	}
	if err := CheckEtag(edit.Etag, etag, what); err != nil || edit.Settings == nil {
		return nil, err
	}
	settings := proto.CloneOf(edit.Settings)
	if edit.NoAdoption && current != nil && current.GetSet() == "" && settings.GetSet() != "" {
		return nil, errNotAdopted(what, settings.GetSet())
	}
	if settings.Set, err = nextSet(current.GetSet(), settings.Set, what); err != nil {
		return nil, err
	}
	return RevisePolicy(current, settings, version, now), nil
}

// StoredPolicies are the policies at one revision.
type StoredPolicies interface {
	// PolicySet returns their version, and the regions that their changes have yet to reach. It may be nil.
	PolicySet() *storev1.PolicySet
	// Policy returns a policy, or nil.
	Policy(name api.PolicyName) *storev1.Policy
}

// PolicyPlan is what the edits of one call come to.
type PolicyPlan struct {
	Version int64             // of the policies, once the plan is stored
	Results []*storev1.Policy // for each edit, nil if deleted
	Put     []*storev1.Policy
	Removed []api.PolicyName
	Configs map[string][]byte // of Put, by ID
	Regions []*storev1.Region // none if nothing changes
}

// PlanPolicies works out what to store so that edits take effect together. The function etag spells a policy's version.
func PlanPolicies(stored StoredPolicies, edits []PolicyEdit, etag func(version int64) string, now time.Time) (*PolicyPlan, error) {
	plan := &PolicyPlan{Version: stored.PolicySet().GetVersion() + 1, Configs: map[string][]byte{}}
	var affected []*storev1.Policy
	for _, edit := range edits {
		current := stored.Policy(edit.Name)
		next, err := edit.apply(current, etag(current.GetVersion()), plan.Version, now)
		if err != nil {
			return nil, err
		}
		plan.Results = append(plan.Results, next)
		if next == current {
			continue
		}
		affected = append(affected, current, next)
		if next == nil {
			plan.Removed = append(plan.Removed, edit.Name)
			continue
		}
		plan.Put = append(plan.Put, next)
		if next.ConfigId != "" {
			plan.Configs[next.ConfigId] = edit.Config
		}
	}
	plan.Regions = Regions(affected, plan.Version)
	return plan, nil
}

// NewAgents returns the agents that the plan's policies name, and that do not exist yet.
func (p *PolicyPlan) NewAgents(v View, now time.Time) (agents []*storev1.Agent) {
	for _, policy := range p.Put {
		planned := slices.ContainsFunc(agents, func(a *storev1.Agent) bool { return a.Name == policy.Agent })
		if !planned && v.Agent(policy.Agent) == nil {
			agents = append(agents, NewAgent(policy.Agent, now))
		}
	}
	return agents
}

// NextSet returns the policy set to store with the plan.
func (p *PolicyPlan) NextSet(current *storev1.PolicySet) *storev1.PolicySet {
	return &storev1.PolicySet{Version: p.Version, Unmatched: slices.Concat(current.GetUnmatched(), p.Regions)}
}

// AwaitedVersions returns the changes that must reach every object before the call is
// done. A retry finds nothing to change, but must wait for the same work as the first try.
func (p *PolicyPlan) AwaitedVersions() []int64 {
	versions := []int64{p.Version}
	for _, policy := range p.Results {
		versions = append(versions, policy.GetVersion())
	}
	return versions
}
