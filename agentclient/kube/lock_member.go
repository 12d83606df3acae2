package kube

import (
	"context"
	"crypto/rand"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// lockMember is the member behind a [Lock]. It is no [agentclient.Member], which keeps its lease
// by its own clock: this one's lease must count from the elector's renewals, and end without them.
type lockMember struct {
	members tenurev1.MemberServiceClient
	claims  tenurev1.ClaimServiceClient
	request *tenurev1.RegisterRequest
	uid     string // empty until it has registered
	granted bool
}

func newLockMember(client *agentclient.Client, agent, name string, ttl time.Duration) *lockMember {
	return &lockMember{
		members: tenurev1.NewMemberServiceClient(client.Conn()),
		claims:  tenurev1.NewClaimServiceClient(client.Conn()),
		request: &tenurev1.RegisterRequest{
			Agent: agent, Name: name, Ttl: durationpb.New(ttl), Mode: tenurev1.Agent_ALL_ACTIVE, RequestId: rand.Text(),
		},
	}
}

// acquireOrRenew returns nil only if nobody else can be granted the object until a TTL after the call
// began. A drain that begins after the read lasts that long, and so does the lease after the heartbeat.
func (m *lockMember) acquireOrRenew(ctx context.Context, object agentclient.Object) error {
	claim, err := m.claim(ctx, object)
	if err != nil {
		return err
	}
	if !m.holds(claim) {
		// No heartbeat follows, so the lease runs out as soon as the leader is sure to have stopped.
		return api.Errorf(api.ReasonStaleToken, "%s is %s (%s); this process must stop leading", object, claim.GetState(), claim.GetReason())
	}
	m.granted = true
	_, err = m.members.Heartbeat(ctx, &tenurev1.HeartbeatRequest{MemberUid: m.uid})
	return err
}

// claim returns the object's claim as of now. It asks for it unless the member has been granted it already.
func (m *lockMember) claim(ctx context.Context, object agentclient.Object) (*tenurev1.Claim, error) {
	if m.granted {
		reply, err := m.claims.GetClaim(ctx, &tenurev1.GetClaimRequest{Object: object.Proto()})
		return reply.GetClaim(), err
	}
	if m.uid == "" {
		reply, err := m.members.Register(ctx, m.request)
		if err != nil {
			return nil, err
		}
		m.uid = reply.GetMember().GetUid()
	}
	reply, err := m.claims.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: m.uid, Object: object.Proto()})
	return reply.GetClaim(), err
}

func (m *lockMember) holds(claim *tenurev1.Claim) bool {
	return m != nil && claim.GetState() == tenurev1.Claim_HELD && claim.GetMemberUid() == m.uid
}

func (m *lockMember) deregister(ctx context.Context) error {
	if m.uid == "" {
		return nil
	}
	_, err := m.members.Deregister(ctx, &tenurev1.DeregisterRequest{MemberUid: m.uid})
	return err
}
