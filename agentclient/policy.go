package agentclient

import (
	"context"
	"crypto/rand"
	"iter"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// PolicyName names a policy. A cluster-wide one has no Namespace.
type PolicyName = api.PolicyName

// ApplyOptions adjust [Client.ApplyPolicies] and [Client.ApplyAgent].
type ApplyOptions struct {
	ValidateOnly bool // return what would change, but store nothing
}

// ApplyPolicies creates or replaces up to 100 policies, which take effect together, and returns
// them with the objects that change. It is sent once. A stale etag gets [ErrEtagMismatch].
func (c *Client) ApplyPolicies(ctx context.Context, policies []*tenurev1.Policy, options ApplyOptions) (*tenurev1.ApplyPoliciesResponse, error) {
	reply, err := c.policies.ApplyPolicies(ctx, &tenurev1.ApplyPoliciesRequest{Policies: policies, ValidateOnly: options.ValidateOnly})
	return reply, translate(ctx, err)
}

// DeletePolicyOptions adjust [Client.DeletePolicy].
type DeletePolicyOptions struct {
	Etag         string // if set, a policy with another one stays, and the call gets [ErrEtagMismatch]
	ValidateOnly bool   // return what would change, but store nothing
}

// DeletePolicy removes a policy, and returns the objects that change. It is sent once.
func (c *Client) DeletePolicy(ctx context.Context, name PolicyName, options DeletePolicyOptions) (*tenurev1.DeletePolicyResponse, error) {
	reply, err := c.policies.DeletePolicy(ctx, &tenurev1.DeletePolicyRequest{
		Namespace: name.Namespace, Name: name.Name, Etag: options.Etag, ValidateOnly: options.ValidateOnly,
	})
	return reply, translate(ctx, err)
}

// ActivatePolicy applies a policy's config to at most limit of the objects that wait for it, or to
// all of them if limit is 0. It tries each endpoint, and its tries together stay within the limit.
func (c *Client) ActivatePolicy(ctx context.Context, name PolicyName, limit int64) (*tenurev1.ActivatePolicyResponse, error) {
	return repeatable(ctx, c, c.policies.ActivatePolicy, &tenurev1.ActivatePolicyRequest{
		Namespace: name.Namespace, Name: name.Name, Limit: limit, RequestId: rand.Text(),
	})
}

// GetPolicy returns a policy, or [ErrNotFound].
func (c *Client) GetPolicy(ctx context.Context, name PolicyName) (*tenurev1.Policy, error) {
	reply, err := read(ctx, c, c.policies.GetPolicy, &tenurev1.GetPolicyRequest{Namespace: name.Namespace, Name: name.Name})
	return reply.GetPolicy(), err
}

// PolicyFilter selects the policies that match all of its fields. An empty field means any.
type PolicyFilter struct {
	Namespace string
	Agent     string
	Set       string // needs a store in format 2
}

// ListPolicies yields the policies that match, by namespace and name. An error ends the sequence.
func (c *Client) ListPolicies(ctx context.Context, filter PolicyFilter) iter.Seq2[*tenurev1.Policy, error] {
	return pages(func(token string) ([]*tenurev1.Policy, string, error) {
		reply, err := read(ctx, c, c.policies.ListPolicies, &tenurev1.ListPoliciesRequest{
			Namespace: filter.Namespace, Agent: filter.Agent, Set: filter.Set, PageSize: api.MaxPageSize, PageToken: token,
		})
		return reply.GetPolicies(), reply.GetNextPageToken(), err
	})
}

// Explain returns an object's claim, and why each policy for its kind won or lost it.
func (c *Client) Explain(ctx context.Context, object Object) (*tenurev1.ExplainObjectResponse, error) {
	if err := object.Validate(); err != nil {
		return nil, err
	}
	return read(ctx, c, c.objects.ExplainObject, &tenurev1.ExplainObjectRequest{Object: object.Proto()})
}
