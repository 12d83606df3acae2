package auth

import (
	"context"
	"slices"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

type editorKey struct{}

// PolicyCheck returns what refuses a policy that is out of a caller's bounds, or nil if the caller has no bounds.
//
// An editor must not replace a policy that it could not have written. Only the transaction knows which policy
// it replaces, so these bounds are checked there, and not before the handler as all others are.
func PolicyCheck(ctx context.Context) func(*storev1.Policy) error {
	allowed, bounded := ctx.Value(editorKey{}).(permissions)
	if !bounded {
		return nil
	}
	return func(p *storev1.Policy) error { return allowed.checkPolicy(CallerFrom(ctx), p) }
}

func (g *Gate) runAsEditor(ctx context.Context, allowed permissions, method string, request any, handler grpc.UnaryHandler) (any, error) {
	reply, err := handler(context.WithValue(ctx, editorKey{}, allowed), request)
	if api.ReasonOf(err) == api.ReasonPermissionDenied {
		g.logRefusedCall(ctx, method, request, err)
	} else {
		g.logAction(ctx, method, request, err)
	}
	return reply, err
}

// checkPolicy judges a policy that has no agent and no selectors by its namespace alone.
func (ps permissions) checkPolicy(caller Caller, policy *storev1.Policy) error {
	ps = ps.where(func(p permission) bool { return p.namespaces.has(policy.Namespace) })
	switch {
	case len(ps) == 0 && policy.Namespace == "":
		return denied(caller, "may not manage the cluster-wide policy %q", policyName(policy))
	case len(ps) == 0:
		return denied(caller, "may not manage the policies of namespace %q, such as %q", policy.Namespace, policyName(policy))
	}
	ps = ps.where(func(p permission) bool { return policy.Agent == "" || p.agents.has(policy.Agent) })
	if len(ps) == 0 {
		return denied(caller, "may not manage policy %q while it is for agent %q", policyName(policy), policy.Agent)
	}
	// A selector with no cluster reaches all of them, and only "*" allows that.
	ps = ps.where(func(p permission) bool {
		return !slices.ContainsFunc(policy.Selectors, func(s *tenurev1.Selector) bool { return !p.clusters.has(s.GetCluster()) })
	})
	if len(ps) == 0 {
		return denied(caller, "may not manage policy %q unless each of its selectors names one of the binding's clusters", policyName(policy))
	}
	return nil
}
