package engine

import (
	"context"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// GetPolicy returns a policy.
func (e *Engine) GetPolicy(ctx context.Context, name api.PolicyName) (*tenurev1.Policy, error) {
	snapshot, err := e.decider.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	p := snapshot.Policy(name)
	if p == nil {
		return nil, rules.NoSuchPolicy(name)
	}
	return present.NewPolicies(snapshot).Policy(p, snapshot.Config(p.ConfigId)), nil
}

// PolicyFilter selects policies. An empty field means any.
type PolicyFilter struct{ Namespace, Agent, Set string }

// ListPolicies returns one page of the policies that match a filter.
func (e *Engine) ListPolicies(ctx context.Context, f PolicyFilter, page read.Page) (policies []*tenurev1.Policy, next store.Key, err error) {
	snapshot, err := e.decider.Fresh(ctx)
	if err != nil {
		return nil, "", err
	}
	presenter := present.NewPolicies(snapshot)
	policies, next = read.Fill(page, func(yield func(store.Key, *tenurev1.Policy) bool) {
		for key, p := range snapshot.Policies(page.After) {
			matches := read.Allows(f.Namespace, p.Namespace) && read.Allows(f.Agent, p.Agent) && read.Allows(f.Set, p.GetSet())
			if matches && !yield(key, presenter.Policy(p, snapshot.Config(p.ConfigId))) {
				return
			}
		}
	})
	return policies, next, nil
}
