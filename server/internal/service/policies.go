package service

import (
	"context"
	"fmt"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/auth"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

type policies struct {
	tenurev1.UnimplementedPolicyServiceServer
	handler
}

// policyRequest is anything that names a policy.
type policyRequest interface {
	GetNamespace() string
	GetName() string
}

func (c *check) policyName(req policyRequest) api.PolicyName {
	if req.GetName() == "" {
		c.add(api.Invalid("name", "is required; give the policy's name"))
	}
	return api.PolicyName{
		Namespace: c.text("namespace", req.GetNamespace(), api.MaxObjectPartBytes),
		Name:      c.text("name", req.GetName(), api.MaxNameBytes),
	}
}

func (c *check) policy(p *tenurev1.Policy) rules.PolicyEdit {
	edit := rules.PolicyEdit{Name: c.policyName(p), Etag: c.etag("etag", p.GetEtag()), Config: c.config("config", p.GetConfig())}
	edit.Settings = &storev1.Policy{
		Namespace: p.GetNamespace(), Name: p.GetName(), Agent: c.agent("agent", p.GetAgent()), Selectors: p.GetSelectors(),
		Priority: p.GetPriority(), Preemption: p.GetPreemption(), Activation: p.GetActivation(), ConfigId: rules.ConfigID(edit.Config), Set: p.Set,
	}
	c.text("set", p.GetSet(), api.MaxNameBytes)
	c.enum("preemption", int32(p.GetPreemption()), tenurev1.Policy_Preemption_name)
	c.enum("activation", int32(p.GetActivation()), tenurev1.Policy_Activation_name)
	if len(p.GetSelectors()) == 0 {
		c.add(api.Invalid("selectors", "is empty, so the policy would match nothing; give at least a kind"))
	}
	c.count("selectors", len(p.GetSelectors()), api.MaxSelectors)
	for i, s := range p.GetSelectors() {
		c.item("selectors", i, func() { c.selector(p.GetNamespace(), s) })
	}
	return edit
}

func (c *check) selector(namespace string, s *tenurev1.Selector) {
	if s.GetKind() == "" {
		c.add(api.Invalid("kind", "is required; give a kind such as \"Deployment\""))
	}
	c.add(api.ValidateGroup("group", s.GetGroup()))
	c.text("kind", s.GetKind(), api.MaxObjectPartBytes)
	c.text("cluster", s.GetCluster(), api.MaxObjectPartBytes)
	c.text("name", s.GetName(), api.MaxObjectPartBytes)
	if own := c.text("namespace", s.GetNamespace(), api.MaxObjectPartBytes); own != "" && namespace != "" && own != namespace {
		c.add(api.Invalid("namespace", "is %q, but the policy matches only in its own namespace %q; leave one of them out", own, namespace))
	}
	labels := s.GetLabelSelector()
	c.count("labelSelector", len(labels.GetMatchLabels())+len(labels.GetMatchExpressions()), api.MaxMapEntries)
	if c.err != nil {
		return
	}
	requirements, err := rules.ParseLabelSelector("labelSelector", labels)
	c.add(err)
	if s.GetName() != "" && len(requirements) > 0 {
		c.add(api.Invalid("labelSelector", "cannot go with a name; give one of them, or use two selectors"))
	}
}

func (s *policies) ApplyPolicies(ctx context.Context, req *tenurev1.ApplyPoliciesRequest) (*tenurev1.ApplyPoliciesResponse, error) {
	var c check
	c.count("policies", len(req.GetPolicies()), api.MaxAtomicItems)
	c.count("deletions", len(req.GetDeletions()), api.MaxAtomicItems)
	if n := len(req.GetPolicies()) + len(req.GetDeletions()); n > api.MaxAtomicItems {
		c.add(api.OverLimit("deletions", "and policies are %d together and the limit is %d; split them", n, api.MaxAtomicItems))
	}
	var edits []rules.PolicyEdit
	seen := map[api.PolicyName]bool{}
	add := func(edit rules.PolicyEdit) {
		if seen[edit.Name] {
			c.add(api.Invalid("name", "repeats policy %q; give each policy once", edit.Name))
		}
		seen[edit.Name] = true
		edit.NoAdoption, edit.Allowed = req.GetNoAdoption(), auth.PolicyCheck(ctx)
		edits = append(edits, edit)
	}
	for i, p := range req.GetPolicies() {
		c.item("policies", i, func() { add(c.policy(p)) })
	}
	for i, d := range req.GetDeletions() {
		c.item("deletions", i, func() { add(rules.PolicyEdit{Name: c.policyName(d), Etag: c.etag("etag", d.GetEtag())}) })
	}
	if c.err != nil {
		return nil, c.err
	}
	resp, err := s.engine.ChangePolicies(ctx, edits, req.GetValidateOnly())
	return resp, s.toStatus(ctx, err)
}

func (s *policies) DeletePolicy(ctx context.Context, req *tenurev1.DeletePolicyRequest) (*tenurev1.DeletePolicyResponse, error) {
	var c check
	edit := rules.PolicyEdit{Name: c.policyName(req), Etag: c.etag("etag", req.GetEtag()), Allowed: auth.PolicyCheck(ctx)}
	if c.err != nil {
		return nil, c.err
	}
	resp, err := s.engine.ChangePolicies(ctx, []rules.PolicyEdit{edit}, req.GetValidateOnly())
	return &tenurev1.DeletePolicyResponse{Changes: resp.GetChanges(), ChangeCount: resp.GetChangeCount(), Settled: resp.GetSettled()}, s.toStatus(ctx, err)
}

func (s *policies) ActivatePolicy(ctx context.Context, req *tenurev1.ActivatePolicyRequest) (*tenurev1.ActivatePolicyResponse, error) {
	var c check
	name, requestID := c.policyName(req), c.text("requestId", req.GetRequestId(), api.MaxNameBytes)
	if req.GetLimit() < 0 {
		c.add(api.Invalid("limit", "is %d; give how many objects to activate, or leave it out for all", req.GetLimit()))
	}
	if c.err != nil {
		return nil, c.err
	}
	resp, err := s.engine.Activate(ctx, name, req.GetLimit(), requestID, auth.PolicyCheck(ctx))
	return resp, s.toStatus(ctx, err)
}

func (s *policies) GetPolicy(ctx context.Context, req *tenurev1.GetPolicyRequest) (*tenurev1.GetPolicyResponse, error) {
	var c check
	name := c.policyName(req)
	if c.err != nil {
		return nil, c.err
	}
	policy, err := s.engine.GetPolicy(ctx, name)
	return &tenurev1.GetPolicyResponse{Policy: policy}, s.toStatus(ctx, err)
}

func (s *policies) ListPolicies(ctx context.Context, req *tenurev1.ListPoliciesRequest) (*tenurev1.ListPoliciesResponse, error) {
	var c check
	filter := engine.PolicyFilter{
		Namespace: c.text("namespace", req.GetNamespace(), api.MaxObjectPartBytes),
		Agent:     c.agentFilter(req.GetAgent()),
		Set:       c.text("set", req.GetSet(), api.MaxNameBytes),
	}
	list := scope(fmt.Sprintf("policies %q %q%s", filter.Namespace, filter.Agent, filter.Set))
	page := c.page(list, req)
	if c.err != nil {
		return nil, c.err
	}
	found, next, err := s.engine.ListPolicies(ctx, filter, page)
	return &tenurev1.ListPoliciesResponse{Policies: found, NextPageToken: list.pageToken(next)}, s.toStatus(ctx, err)
}
