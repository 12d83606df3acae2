package service

import (
	"context"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

type claims struct {
	tenurev1.UnimplementedClaimServiceServer
	handler
}

// wantRequest is an acquire, alone or in a batch.
type wantRequest interface {
	GetObject() *tenurev1.Object
	GetSticky() bool
	GetSource() string
	GetPriority() int32
	GetPreempt() bool
	GetConfig() *structpb.Struct
	GetShardKey() string
	GetWeight() int32
}

func (c *check) want(req wantRequest) engine.Want {
	return engine.Want{Object: c.object(req.GetObject()), Terms: rules.Terms{
		Sticky:   req.GetSticky(),
		Source:   c.text("source", req.GetSource(), api.MaxSourceBytes),
		Priority: req.GetPriority(),
		Preempt:  req.GetPreempt(),
		Config:   c.config("config", req.GetConfig()),
		ShardKey: c.text("shardKey", req.GetShardKey(), api.MaxShardKeyBytes),
		Weight:   c.weight(req.GetWeight()),
	}}
}

// weight checks one that is 0 for the default.
func (c *check) weight(weight int32) int32 {
	if weight < 0 {
		c.add(api.Invalid("weight", "is %d, and must be from 1 to %d", weight, api.MaxWeight))
	} else if weight > api.MaxWeight {
		c.add(api.OverLimit("weight", "is %d, and must be from 1 to %d; scale the weights down", weight, api.MaxWeight))
	}
	return weight
}

// holdRequest is a release, alone or in a batch.
type holdRequest interface {
	GetObject() *tenurev1.Object
	GetToken() int64
	GetDisown() bool
}

func (c *check) hold(req holdRequest) engine.Hold {
	return engine.Hold{Object: c.object(req.GetObject()), Token: c.token(req.GetToken()), Disown: req.GetDisown()}
}

func (s *claims) Acquire(ctx context.Context, req *tenurev1.AcquireRequest) (*tenurev1.AcquireResponse, error) {
	var c check
	uid, want, wait := c.uid(req.GetMemberUid()), c.want(req), c.duration("wait", req.GetWait(), 0, api.MaxWait)
	if c.err != nil {
		return nil, c.err
	}
	claim, err := s.engine.Acquire(ctx, uid, want, wait)
	return &tenurev1.AcquireResponse{Claim: claim}, s.toStatus(ctx, err)
}

func (s *claims) Release(ctx context.Context, req *tenurev1.ReleaseRequest) (*tenurev1.ReleaseResponse, error) {
	var c check
	uid, hold := c.uid(req.GetMemberUid()), c.hold(req)
	if c.err != nil {
		return nil, c.err
	}
	released := s.engine.Release(ctx, uid, []engine.Hold{hold})[0]
	return &tenurev1.ReleaseResponse{Released: released.OK}, s.toStatus(ctx, released.Err)
}

func (s *claims) UpdateClaim(ctx context.Context, req *tenurev1.UpdateClaimRequest) (*tenurev1.UpdateClaimResponse, error) {
	var c check
	uid, object, token := c.uid(req.GetMemberUid()), c.object(req.GetObject()), c.token(req.GetToken())
	amendment := rules.Amendment{
		Config: c.config("config", req.GetConfig()), Priority: req.Priority, Sticky: req.Sticky, ShardKey: req.ShardKey, Weight: req.Weight,
	}
	c.text("shardKey", req.GetShardKey(), api.MaxShardKeyBytes)
	c.weight(req.GetWeight())
	if c.err != nil {
		return nil, c.err
	}
	claim, err := s.engine.Update(ctx, uid, object, token, amendment)
	return &tenurev1.UpdateClaimResponse{Claim: claim}, s.toStatus(ctx, err)
}

func (s *claims) CheckToken(ctx context.Context, req *tenurev1.CheckTokenRequest) (*tenurev1.CheckTokenResponse, error) {
	var c check
	object, token := c.object(req.GetObject()), c.token(req.GetToken())
	if c.err != nil {
		return nil, c.err
	}
	valid, err := s.engine.Check(ctx, object, token)
	return &tenurev1.CheckTokenResponse{Valid: valid}, s.toStatus(ctx, err)
}

func (s *claims) GetClaim(ctx context.Context, req *tenurev1.GetClaimRequest) (*tenurev1.GetClaimResponse, error) {
	var c check
	object := c.object(req.GetObject())
	if c.err != nil {
		return nil, c.err
	}
	claim, err := s.engine.Get(ctx, object)
	return &tenurev1.GetClaimResponse{Claim: claim}, s.toStatus(ctx, err)
}
