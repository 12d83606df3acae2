package service

import (
	"cmp"
	"context"
	"math"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/watch"
)

type members struct {
	tenurev1.UnimplementedMemberServiceServer
	handler
}

func (s *members) Register(ctx context.Context, req *tenurev1.RegisterRequest) (*tenurev1.RegisterResponse, error) {
	var c check
	candidate := &storev1.Member{
		Agent:        c.agent("agent", req.GetAgent()),
		Name:         c.text("name", req.GetName(), api.MaxNameBytes),
		TtlSeconds:   int64(math.Ceil(cmp.Or(c.duration("ttl", req.GetTtl(), api.MinTTL, api.MaxTTL), api.DefaultTTL).Seconds())),
		RequestId:    c.text("requestId", req.GetRequestId(), api.MaxNameBytes),
		External:     req.GetExternal(),
		Report:       c.report(req.GetReport()),
		Priority:     req.GetPriority(),
		KnowsAspects: req.GetKnowsAspects(),
	}
	c.enum("mode", int32(req.GetMode()), tenurev1.Agent_Mode_name)
	if c.err != nil {
		return nil, c.err
	}
	member, err := s.engine.Register(ctx, candidate, req.GetMode())
	return &tenurev1.RegisterResponse{Member: member, Format: s.engine.Format()}, s.toStatus(ctx, err)
}

func (s *members) Heartbeat(ctx context.Context, req *tenurev1.HeartbeatRequest) (*tenurev1.HeartbeatResponse, error) {
	var c check
	uid, report := c.uid(req.GetMemberUid()), c.report(req.GetReport())
	if c.err != nil {
		return nil, c.err
	}
	resp, err := s.engine.Heartbeat(ctx, uid, report, req.GetStoppedToken())
	return resp, s.toStatus(ctx, err)
}

func (s *members) Deregister(ctx context.Context, req *tenurev1.DeregisterRequest) (*tenurev1.DeregisterResponse, error) {
	var c check
	uid := c.uid(req.GetMemberUid())
	if c.err != nil {
		return nil, c.err
	}
	return &tenurev1.DeregisterResponse{}, s.toStatus(ctx, s.engine.Deregister(ctx, uid))
}

func (s *members) ListMembers(ctx context.Context, req *tenurev1.ListMembersRequest) (*tenurev1.ListMembersResponse, error) {
	var c check
	agent := c.agentFilter(req.GetAgent())
	list := scope("members " + agent)
	page := c.page(list, req)
	if c.err != nil {
		return nil, c.err
	}
	found, next, err := s.engine.ListMembers(ctx, agent, page)
	return &tenurev1.ListMembersResponse{Members: found, NextPageToken: list.pageToken(next)}, s.toStatus(ctx, err)
}

func (s *members) Evict(ctx context.Context, req *tenurev1.EvictRequest) (*tenurev1.EvictResponse, error) {
	var c check
	uid := c.uid(req.GetMemberUid())
	if c.err != nil {
		return nil, c.err
	}
	return &tenurev1.EvictResponse{}, s.toStatus(ctx, s.engine.Evict(ctx, uid))
}

func (s *members) WatchMembers(req *tenurev1.WatchMembersRequest, stream grpc.ServerStreamingServer[tenurev1.WatchMembersResponse]) error {
	var c check
	filter := watch.MemberFilter{
		Agent: c.agentFilter(req.GetAgent()), UID: c.text("memberUid", req.GetMemberUid(), api.MaxNameBytes), Quiet: req.GetQuiet(),
	}
	if c.err != nil {
		return c.err
	}
	return s.toStatus(stream.Context(), s.engine.WatchMembers(stream.Context(), filter, stream.Send))
}
