package service

import (
	"context"
	"strings"
	"sync"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/engine/watch"
)

// filterRequest is a list or a watch of claims.
type filterRequest interface {
	GetAgent() string
	GetMemberUid() string
	GetState() tenurev1.Claim_State
	GetReason() tenurev1.Claim_Reason
	GetCluster() string
	GetGroup() string
	GetKind() string
	GetNamespace() string
	GetNameContains() string
	GetAspect() string
	GetWithAspects() bool
	GetWithSlots() bool
	GetPolicy() *tenurev1.PolicyName
}

func (c *check) filter(req filterRequest, pending, reported *bool) read.Filter {
	c.enum("state", int32(req.GetState()), tenurev1.Claim_State_name)
	c.enum("reason", int32(req.GetReason()), tenurev1.Claim_Reason_name)
	c.add(api.ValidateGroup("group", req.GetGroup()))
	c.add(api.ValidateAspect("aspect", req.GetAspect()))
	canonical := api.Object{Group: req.GetGroup(), Kind: c.text("kind", req.GetKind(), api.MaxObjectPartBytes)}.Canonical()
	return read.Filter{
		Agent:     c.agentFilter(req.GetAgent()),
		HolderUID: c.text("memberUid", req.GetMemberUid(), api.MaxNameBytes),
		State:     req.GetState(),
		Reason:    req.GetReason(),
		Policy: api.PolicyName{
			Namespace: c.text("policy.namespace", req.GetPolicy().GetNamespace(), api.MaxObjectPartBytes),
			Name:      c.text("policy.name", req.GetPolicy().GetName(), api.MaxNameBytes),
		},
		HasPending:   pending != nil,
		Pending:      pending != nil && *pending,
		HasReported:  reported != nil,
		Reported:     reported != nil && *reported,
		NameContains: strings.ToLower(c.text("nameContains", req.GetNameContains(), api.MaxObjectPartBytes)),
		Aspect:       req.GetAspect(),
		WithAspects:  req.GetWithAspects(),
		WithSlots:    req.GetWithSlots(),
		HasGroup:     req.GetGroup() != "",
		Group:        canonical.Group,
		Kind:         canonical.Kind,
		Cluster:      c.text("cluster", req.GetCluster(), api.MaxObjectPartBytes),
		Namespace:    c.text("namespace", req.GetNamespace(), api.MaxObjectPartBytes),
	}
}

func (s *claims) ListClaims(ctx context.Context, req *tenurev1.ListClaimsRequest) (*tenurev1.ListClaimsResponse, error) {
	var c check
	filter := c.filter(req, req.Pending, req.Reported)
	list := claimScope("list", filter)
	page := c.page(list, req)
	if c.err != nil {
		return nil, c.err
	}
	found, next, err := s.engine.ListClaims(ctx, filter, page)
	return &tenurev1.ListClaimsResponse{Claims: found, NextPageToken: list.pageToken(next)}, s.toStatus(ctx, err)
}

func (s *claims) WatchClaims(req *tenurev1.WatchClaimsRequest, stream grpc.ServerStreamingServer[tenurev1.WatchClaimsResponse]) error {
	var c check
	filter := c.filter(req, req.Pending, req.Reported)
	watched := claimScope("watch", filter)
	from := c.position(watched, req.GetCursor())
	if req.GetWithMember() && filter.HolderUID == "" {
		c.add(api.Invalid("withMember", "needs memberUid; give the uid of the member to send"))
	}
	if c.err != nil {
		return c.err
	}
	ctx := stream.Context()
	warnOnce := sync.OnceFunc(func() { warnOfWatch(ctx, req) })
	request := watch.ClaimsRequest{
		Filter: filter, From: from, NumberConfigs: req.GetNumberConfigs(), Quiet: req.GetQuiet(), WithMember: req.GetWithMember(),
	}
	return s.toStatus(ctx, s.engine.WatchClaims(ctx, request, func(message *tenurev1.WatchClaimsResponse, at *watch.Position) error {
		if at != nil {
			message.Synced, message.Cursor, message.Revision = true, watched.cursor(*at), at.Revision
		}
		warnOnce()
		return stream.Send(message)
	}))
}

func (s *claims) ListConflicts(ctx context.Context, req *tenurev1.ListConflictsRequest) (*tenurev1.ListConflictsResponse, error) {
	var c check
	filter := engine.ConflictFilter{Agent: c.agentFilter(req.GetAgent()), WithAspects: req.GetWithAspects(), MostFrequentFirst: req.GetMostFrequentFirst()}
	if req.GetObject() != nil {
		filter.Over = c.object(req.GetObject()).Canonical()
	}
	list := conflictScope(filter)
	page := c.page(list, req)
	if c.err != nil {
		return nil, c.err
	}
	found, next, err := s.engine.ListConflicts(ctx, filter, page)
	return &tenurev1.ListConflictsResponse{Conflicts: found, NextPageToken: list.pageToken(next)}, s.toStatus(ctx, err)
}
