package test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

// libraryMember is a running member of the library, on a connection of its own.
type libraryMember struct {
	t      *testing.T
	config agentclient.MemberConfig
	proxy  *servertest.Proxy
	client *agentclient.Client
	member *agentclient.Member
	uid    string
	stop   func() error
	claims map[api.Object]*agentclient.Claim
}

func (m *libraryMember) call(ctx context.Context, request any) (proto.Message, error) {
	switch r := request.(type) {
	case *tenurev1.HeartbeatRequest:
		if r.GetReport() != nil {
			if err := m.member.SetReport(r.GetReport()); err != nil {
				return nil, err
			}
			eventually(m.t, "the report arrives", func() bool { return proto.Equal(m.record(ctx).GetReport(), r.GetReport()) })
			return &tenurev1.HeartbeatResponse{Member: m.record(ctx)}, nil
		}
	case *tenurev1.AcquireRequest:
		if r.GetPreempt() {
			break // the library never leaves a request standing
		}
		claim, err := m.member.Acquire(ctx, api.ObjectFromProto(r.GetObject()), append(options(r), agentclient.Wait(r.GetWait().AsDuration()))...)
		if err != nil {
			return nil, err
		}
		return &tenurev1.AcquireResponse{Claim: m.keep(ctx, claim)}, nil
	case *tenurev1.BatchAcquireRequest:
		if !slices.ContainsFunc(r.GetItems(), (*tenurev1.BatchAcquireRequest_Item).GetPreempt) {
			return m.batchAcquire(ctx, r)
		}
	case *tenurev1.TransferRequest:
		if claim := m.held(r); claim != nil {
			if err := claim.Transfer(ctx, successorOf(r)); err != nil {
				return nil, err
			}
			next, err := m.client.GetClaim(ctx, claim.Object())
			return &tenurev1.TransferResponse{Claim: next}, err
		}
	case *tenurev1.UpdateClaimRequest:
		if claim := m.held(r); claim != nil {
			update := agentclient.Update{Config: r.GetConfig(), Priority: r.Priority, Sticky: r.Sticky}
			if r.GetReserveFor() != nil {
				update.ReserveFor = new(r.GetReserveFor().AsDuration())
			}
			if err := claim.Update(ctx, update); err != nil {
				return nil, err
			}
			return &tenurev1.UpdateClaimResponse{Claim: m.keep(ctx, claim)}, nil
		}
	case *tenurev1.ReleaseRequest:
		if claim := m.held(r); claim != nil {
			release := claim.Release
			if r.GetDisown() {
				release = claim.Disown
			}
			err := release(ctx)
			return &tenurev1.ReleaseResponse{Released: m.ended(claim)}, err
		}
	case *tenurev1.BatchReleaseRequest:
		return m.batchRelease(ctx, r)
	}
	return nil, errNotInLibrary
}

func (m *libraryMember) batchAcquire(ctx context.Context, r *tenurev1.BatchAcquireRequest) (proto.Message, error) {
	var requests []agentclient.Request
	for _, item := range r.GetItems() {
		requests = append(requests, agentclient.Request{Object: api.ObjectFromProto(item.GetObject()), Options: options(item)})
	}
	var results []agentclient.Result
	if r.GetAtomic() {
		claims, err := m.member.AcquireAtomic(ctx, requests)
		if err != nil {
			return nil, errNotInLibrary // it gives one error, and the transcript wants each item's
		}
		for _, claim := range claims {
			results = append(results, agentclient.Result{Claim: claim})
		}
	} else {
		results = m.member.BatchAcquire(ctx, requests)
	}
	reply := &tenurev1.BatchAcquireResponse{}
	for _, got := range results {
		result := &tenurev1.BatchAcquireResponse_Result{}
		if refusal, ok := api.AsError(got.Err); ok {
			result.Result = &tenurev1.BatchAcquireResponse_Result_Error{Error: refusal.Proto()}
		} else {
			must(m.t, got.Err)
			result.Result = &tenurev1.BatchAcquireResponse_Result_Claim{Claim: m.keep(ctx, got.Claim)}
		}
		reply.Results = append(reply.Results, result)
	}
	return reply, nil
}

func (m *libraryMember) batchRelease(ctx context.Context, r *tenurev1.BatchReleaseRequest) (proto.Message, error) {
	var claims []*agentclient.Claim
	for _, item := range r.GetItems() {
		claim := m.held(item)
		if claim == nil || item.GetDisown() {
			return nil, errNotInLibrary
		}
		claims = append(claims, claim)
	}
	err := m.member.BatchRelease(ctx, claims)
	reply := &tenurev1.BatchReleaseResponse{}
	for _, claim := range claims {
		released := &tenurev1.BatchReleaseResponse_Result_Released{Released: m.ended(claim)}
		reply.Results = append(reply.Results, &tenurev1.BatchReleaseResponse_Result{Result: released})
	}
	return reply, err
}

// terms is an acquire request or an item of a batch.
type terms interface {
	GetSticky() bool
	GetSource() string
	GetPriority() int32
	GetConfig() *structpb.Struct
	GetSlots() int32
	GetReserveFor() *durationpb.Duration
}

func options(r terms) []agentclient.AcquireOption {
	all := []agentclient.AcquireOption{
		agentclient.Source(r.GetSource()), agentclient.Priority(r.GetPriority()), agentclient.WithConfig(r.GetConfig()),
		agentclient.ReserveFor(r.GetReserveFor().AsDuration()),
	}
	if r.GetSlots() != 0 {
		all = append(all, agentclient.Slots(r.GetSlots()))
	}
	if r.GetSticky() {
		all = append(all, agentclient.Sticky())
	}
	return all
}

func successorOf(r *tenurev1.TransferRequest) agentclient.Successor {
	return agentclient.Successor{Agent: r.GetToAgent(), MemberUID: r.GetToMemberUid()}
}

// keep remembers a claim and returns the server's view of it, which the library's must agree with.
func (m *libraryMember) keep(ctx context.Context, claim *agentclient.Claim) *tenurev1.Claim {
	m.claims[claim.Object().Canonical()] = claim
	stored, err := m.client.GetClaim(ctx, claim.Object())
	must(m.t, err)
	if claim.Token() != stored.GetToken() || !proto.Equal(claim.Config(), stored.GetConfig()) || claim.Context().Err() != nil {
		m.t.Fatalf("the library has token %d, config %v and cause %v for %v", claim.Token(), claim.Config(), context.Cause(claim.Context()), stored)
	}
	return stored
}

// hold is a request or an item that names a grant.
type hold interface {
	GetObject() *tenurev1.Object
	GetToken() int64
}

// held returns the claim that a request names, if its user still has it to release.
func (m *libraryMember) held(r hold) *agentclient.Claim {
	claim := m.claims[identity(r.GetObject())]
	if claim == nil || claim.Token() != r.GetToken() {
		return nil
	}
	if cause := context.Cause(claim.Context()); cause == nil || errors.Is(cause, agentclient.ErrDrained) && m.valid(claim) {
		return claim
	}
	return nil
}

func (m *libraryMember) valid(claim *agentclient.Claim) bool {
	valid, err := m.client.Check(m.t.Context(), claim.Object(), claim.Token())
	must(m.t, err)
	return valid
}

// ended reports whether a claim is over for both the library and the server.
func (m *libraryMember) ended(claim *agentclient.Claim) bool {
	return !m.valid(claim) && claim.Context().Err() != nil
}

func (m *libraryMember) record(ctx context.Context) *tenurev1.Member {
	for member, err := range m.client.ListMembers(ctx, agentclient.MemberFilter{Agent: m.config.Agent}) {
		if must(m.t, err); member.GetUid() == m.uid {
			return member
		}
	}
	m.t.Fatalf("member %s is not listed", m.uid)
	return nil
}
