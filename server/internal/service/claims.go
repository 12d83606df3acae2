package service

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
)

type claims struct {
	tenurev1.UnimplementedClaimServiceServer
	handler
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
	patience := engine.Patience{MaxWait: wait, Ticket: c.ticket(uid, want.Object, req.GetTicket())}
	if c.err != nil {
		return nil, c.err
	}
	if wait == 0 {
		claim, err := s.engine.Acquire(ctx, uid, want, 0)
		return &tenurev1.AcquireResponse{Claim: claim}, s.toStatus(ctx, err)
	}
	var ticket string
	patience.Queued = func(t engine.Ticket) {
		// The header leaves at once, so that the caller has its ticket even if this replica dies.
		ticket = ticketScope(uid, want.Object).ticket(t)
		warnOf(ctx, s.engine, req)
		_ = grpc.SendHeader(ctx, metadata.Pairs(api.TicketHeader, ticket)) // It fails only if the caller has gone.
	}
	claim, err := s.engine.Await(ctx, uid, want, patience)
	if refusal, ok := errors.AsType[*api.Error](err); ok && ticket != "" {
		withTicket := *refusal
		withTicket.Ticket = ticket
		err = &withTicket
	}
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
	amendment := c.amendment(req)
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
	object, waiter := c.object(req.GetObject()), c.text("waiterUid", req.GetWaiterUid(), api.MaxNameBytes)
	if c.err != nil {
		return nil, c.err
	}
	claim, err := s.engine.Get(ctx, object)
	reply := &tenurev1.GetClaimResponse{Claim: claim}
	if err == nil && waiter != "" {
		var place int32
		if place, err = s.engine.Place(ctx, object, waiter); place != 0 {
			reply.Place = &place
		}
	}
	return reply, s.toStatus(ctx, err)
}
