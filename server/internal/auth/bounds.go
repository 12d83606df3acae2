package auth

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Members tells which agent a member belongs to.
type Members interface {
	// AgentOf returns "" only if no replica has such a member.
	AgentOf(ctx context.Context, uid string) (string, error)
}

// item is a request, or a part of one, that names an object.
type item interface{ GetObject() *tenurev1.Object }

// boundedCall keeps an agent's or a reporter's call within the bounds of its bindings.
type boundedCall struct {
	gate    *Gate
	members Members
	method  string
	caller  Caller
}

func (c boundedCall) run(ctx context.Context, allowed permissions, request any, handler grpc.UnaryHandler) (any, error) {
	allowed, err := c.forAgent(ctx, allowed, request)
	if err != nil {
		return nil, err
	}
	check := func(it item) *api.Error { return allowed.checkItem(c.caller, it) }
	var refusal *api.Error
	switch r := request.(type) {
	case *tenurev1.RegisterRequest, *tenurev1.HeartbeatRequest, *tenurev1.DeregisterRequest: // no objects
	case *tenurev1.BatchAcquireRequest:
		refusal = firstRefusal(r.GetItems(), check)
		if refusal != nil && !r.GetAtomic() && len(r.GetItems()) <= api.MaxBatchItems {
			c.gate.logRefusedCall(ctx, c.method, request, refusal)
			return acquireAllowed(ctx, r, check, handler)
		}
	case *tenurev1.BatchReleaseRequest:
		refusal = firstRefusal(r.GetItems(), check)
		if refusal != nil && len(r.GetItems()) <= api.MaxBatchItems {
			c.gate.logRefusedCall(ctx, c.method, request, refusal)
			return releaseAllowed(ctx, r, check, handler)
		}
	case *tenurev1.ReportObjectsRequest:
		refusal = firstRefusal(r.GetObjects(), check)
	case *tenurev1.ForgetObjectsRequest:
		refusal = firstRefusal(r.GetObjects(), check)
	case item:
		refusal = check(r)
	default:
		refusal = denied(c.caller, "may not make a request whose bounds the server cannot check")
	}
	if refusal != nil {
		c.gate.logRefusedCall(ctx, c.method, request, refusal)
		return nil, refusal
	}
	return handler(ctx, request)
}

// forAgent returns the permissions that cover the agent for which a request is made.
func (c boundedCall) forAgent(ctx context.Context, allowed permissions, request any) (permissions, error) {
	var name string
	switch r := request.(type) {
	case *tenurev1.RegisterRequest:
		name = r.GetAgent()
	case interface{ GetMemberUid() string }:
		var err error
		name, err = c.members.AgentOf(ctx, r.GetMemberUid())
		if ctx.Err() != nil {
			return nil, status.FromContextError(ctx.Err()).Err()
		}
		if err != nil {
			return nil, api.Errorf(api.ReasonStoreUnavailable, "the member could not be looked up (%v), and nothing was changed; try again", err)
		}
	}
	if name == "" {
		// The request names no agent that exists, so it can change nothing. It goes on to the handler,
		// because a member whose record has gone must still learn that its lease has ended.
		return allowed, nil
	}
	allowed = allowed.where(func(p permission) bool { return p.agents.has(name) })
	if len(allowed) == 0 {
		refusal := denied(c.caller, "may not act for agent %.100q", name)
		c.gate.logRefusedCall(ctx, c.method, request, refusal)
		return nil, refusal
	}
	return allowed, nil
}

func firstRefusal[I item](items []I, check func(item) *api.Error) *api.Error {
	for _, it := range items {
		if refusal := check(it); refusal != nil {
			return refusal
		}
	}
	return nil
}
