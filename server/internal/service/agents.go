package service

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

type agents struct {
	tenurev1.UnimplementedAgentServiceServer
	handler
}

func (s *agents) GetAgent(ctx context.Context, req *tenurev1.GetAgentRequest) (*tenurev1.GetAgentResponse, error) {
	var c check
	name := c.agent("name", req.GetName())
	if c.err != nil {
		return nil, c.err
	}
	agent, err := s.engine.GetAgent(ctx, name)
	return &tenurev1.GetAgentResponse{Agent: agent}, s.toStatus(ctx, err)
}

func (s *agents) ListAgents(ctx context.Context, req *tenurev1.ListAgentsRequest) (*tenurev1.ListAgentsResponse, error) {
	const list scope = "agents"
	var c check
	page := c.page(list, req)
	if c.err != nil {
		return nil, c.err
	}
	found, next, err := s.engine.ListAgents(ctx, page)
	return &tenurev1.ListAgentsResponse{Agents: found, NextPageToken: list.pageToken(next)}, s.toStatus(ctx, err)
}

func (s *agents) DeleteAgent(ctx context.Context, req *tenurev1.DeleteAgentRequest) (*tenurev1.DeleteAgentResponse, error) {
	var c check
	name, etag := c.agent("name", req.GetName()), c.etag("etag", req.GetEtag())
	if c.err != nil {
		return nil, c.err
	}
	return &tenurev1.DeleteAgentResponse{}, s.toStatus(ctx, s.engine.DeleteAgent(ctx, name, etag))
}

func (s *agents) ApplyAgent(ctx context.Context, req *tenurev1.ApplyAgentRequest) (*tenurev1.ApplyAgentResponse, error) {
	var c check
	given := req.GetAgent()
	millis := func(field string, d *durationpb.Duration) int64 {
		return (c.duration(field, d, 0, api.MaxAgentTimeout) + time.Millisecond - 1).Milliseconds() // rounded up, since 0 is the default
	}
	settings := &storev1.Agent{
		Name:            c.agent("agent.name", given.GetName()),
		Mode:            given.GetMode(),
		ExpectedMembers: given.GetExpectedMembers(),
		NotReadyAfter:   millis("agent.notReadyAfter", given.GetNotReadyAfter()),
		DrainTimeout:    millis("agent.drainTimeout", given.GetDrainTimeout()),
		RebalanceDelay:  millis("agent.rebalanceDelay", given.GetRebalanceDelay()),
		RejoinGrace:     millis("agent.rejoinGrace", given.GetRejoinGrace()),
	}
	if given != nil {
		settings.Set = given.Set
	}
	c.text("agent.set", given.GetSet(), api.MaxNameBytes)
	c.enum("agent.mode", int32(given.GetMode()), tenurev1.Agent_Mode_name)
	if n := given.GetExpectedMembers(); n < 0 {
		c.add(api.Invalid("agent.expectedMembers", "is %d; give how many members the agent should have, or leave it out", n))
	}
	etag := c.etag("agent.etag", given.GetEtag())
	if c.err != nil {
		return nil, c.err
	}
	agent, err := s.engine.ApplyAgent(ctx, settings, etag, req.GetValidateOnly())
	return &tenurev1.ApplyAgentResponse{Agent: agent}, s.toStatus(ctx, err)
}

func (s *agents) FreezeAgent(ctx context.Context, req *tenurev1.FreezeAgentRequest) (*tenurev1.FreezeAgentResponse, error) {
	var c check
	name := c.agent("name", req.GetName())
	if req.GetDuration() == nil {
		c.add(api.Invalid("duration", "is required, so that a freeze is never forgotten; give one such as \"600s\""))
	}
	freeze := &storev1.Freeze{
		EndTime:       time.Now().Add(c.duration("duration", req.GetDuration(), time.Millisecond, api.MaxFreeze)).UnixMilli(),
		BelowPriority: req.BelowPriority,
		Message:       c.text("message", req.GetMessage(), api.MaxMessageBytes),
	}
	if c.err != nil {
		return nil, c.err
	}
	agent, err := s.engine.SetFreeze(ctx, name, freeze)
	return &tenurev1.FreezeAgentResponse{Agent: agent}, s.toStatus(ctx, err)
}

func (s *agents) ResumeAgent(ctx context.Context, req *tenurev1.ResumeAgentRequest) (*tenurev1.ResumeAgentResponse, error) {
	var c check
	name := c.agent("name", req.GetName())
	if c.err != nil {
		return nil, c.err
	}
	agent, err := s.engine.SetFreeze(ctx, name, nil)
	return &tenurev1.ResumeAgentResponse{Agent: agent}, s.toStatus(ctx, err)
}
