package engine

import (
	"context"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// GetPolicy returns a policy.
func (e *Engine) GetPolicy(ctx context.Context, name api.PolicyName) (*tenurev1.Policy, error) {
	snapshot, err := e.fresh(ctx)
	if err != nil {
		return nil, err
	}
	p := snapshot.Policy(name)
	if p == nil {
		return nil, rules.NoSuchPolicy(name)
	}
	return newPolicyPresenter(snapshot).present(p, snapshot.Config(p.ConfigId)), nil
}

// ListPolicies returns one page of the policies in a namespace and for an agent. Empty means any.
func (e *Engine) ListPolicies(ctx context.Context, namespace, agent string, page Page) (policies []*tenurev1.Policy, next store.Key, err error) {
	snapshot, err := e.fresh(ctx)
	if err != nil {
		return nil, "", err
	}
	presenter := newPolicyPresenter(snapshot)
	policies, next = fill(page, func(yield func(store.Key, *tenurev1.Policy) bool) {
		for key, p := range snapshot.Policies(page.After) {
			if allows(namespace, p.Namespace) && allows(agent, p.Agent) && !yield(key, presenter.present(p, snapshot.Config(p.ConfigId))) {
				return
			}
		}
	})
	return policies, next, nil
}

// policyPresenter counts the objects of all policies once.
type policyPresenter struct {
	snapshot *store.Snapshot
	counts   map[api.PolicyName][]store.Count
}

func newPolicyPresenter(s *store.Snapshot) policyPresenter {
	counts := map[api.PolicyName][]store.Count{}
	for _, count := range s.Tally() {
		if count.Policy.Name != "" {
			counts[count.Policy] = append(counts[count.Policy], count)
		}
	}
	return policyPresenter{s, counts}
}

func (pp policyPresenter) status(p *storev1.Policy) *tenurev1.Policy_Status {
	status := &tenurev1.Policy_Status{ObservedGeneration: p.Generation}
	if set := pp.snapshot.PolicySet(); p.Version > set.GetVersion() || !rules.Reached(set, p.Version) {
		status.ObservedGeneration--
	}
	for _, count := range pp.counts[rules.NameOf(p)] {
		if status.Owned += int64(count.Records); rules.Pending(count.Summary, p) {
			status.Pending += int64(count.Records)
		}
	}
	return status
}

func (pp policyPresenter) present(p *storev1.Policy, config []byte) *tenurev1.Policy {
	return &tenurev1.Policy{
		Namespace:  p.Namespace,
		Name:       p.Name,
		Agent:      p.Agent,
		Selectors:  p.Selectors,
		Priority:   p.Priority,
		Preemption: p.Preemption,
		Activation: p.Activation,
		Config:     presentConfig(config),
		Etag:       etag(pp.snapshot, p.Version),
		Generation: p.Generation,
		Status:     pp.status(p),
		CreateTime: presentTime(p.CreateTime),
	}
}
