package test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

// fleet is the SHARDED agent "a" with its objects.
type fleet struct {
	*client
	objects []*tenurev1.BatchAcquireRequest_Item
	// bystander is unhealthy and has no share, so each of its acquires names the right member.
	bystander string
}

func newFleet(c *client, objects int) fleet {
	reply, err := c.Register(c.ctx, &tenurev1.RegisterRequest{Agent: "a", Mode: tenurev1.Agent_SHARDED, Ttl: seconds(3600), Report: &tenurev1.Report{Unhealthy: true}})
	must(c.t, err)
	f := fleet{client: c, objects: items("object", objects, nil), bystander: reply.GetMember().GetUid()}
	for _, item := range f.objects {
		item.Sticky = true
	}
	return f
}

// assignees says which member each object should go to. The first call makes them the agent's.
func (f fleet) assignees() map[string]string {
	assignees := map[string]string{}
	for batch := range slices.Chunk(f.objects, api.MaxBatchItems) {
		reply, err := f.BatchAcquire(f.ctx, &tenurev1.BatchAcquireRequest{MemberUid: f.bystander, Items: batch})
		must(f.t, err)
		for i, result := range reply.GetResults() {
			assignees[batch[i].GetObject().GetName()] = wantReason(f.t, api.ErrorFromProto(result.GetError()), api.ReasonNotAssigned).MemberName
		}
	}
	return assignees
}

// letGo releases at most limit draining claims, as their holders would, and says how many.
func (f fleet) letGo(limit int32) int {
	draining, err := f.ListClaims(f.ctx, &tenurev1.ListClaimsRequest{State: tenurev1.Claim_DRAINING, PageSize: limit})
	must(f.t, err)
	byHolder := map[string][]*tenurev1.BatchReleaseRequest_Item{}
	for _, claim := range draining.GetClaims() {
		uid := claim.GetMemberUid()
		byHolder[uid] = append(byHolder[uid], &tenurev1.BatchReleaseRequest_Item{Object: claim.GetObject(), Token: claim.GetToken()})
	}
	for uid, holds := range byHolder {
		must(f.t, errOf(f.BatchRelease(f.ctx, &tenurev1.BatchReleaseRequest{MemberUid: uid, Items: holds})))
	}
	return len(draining.GetClaims())
}

// awaitShares returns the claims once each is held by its assignee.
func (f fleet) awaitShares() map[string]*tenurev1.Claim {
	assignees, claims := f.assignees(), map[string]*tenurev1.Claim{}
	eventually(f.t, "each object is with its assignee", func() bool {
		f.letGo(api.MaxPageSize)
		for token := ""; ; {
			page, err := f.ListClaims(f.ctx, &tenurev1.ListClaimsRequest{Agent: "a", PageSize: api.MaxPageSize, PageToken: token})
			must(f.t, err)
			for _, claim := range page.GetClaims() {
				name := claim.GetObject().GetName()
				if claims[name] = claim; claim.GetState() != tenurev1.Claim_HELD || claim.GetMemberName() != assignees[name] {
					return false
				}
			}
			if token = page.GetNextPageToken(); token == "" {
				return true
			}
		}
	})
	if len(claims) != len(f.objects) {
		f.t.Fatalf("the agent has %d of its %d objects", len(claims), len(f.objects))
	}
	return claims
}

// wantEven checks that each of n members holds within 15% of an even share.
func wantEven(t *testing.T, claims map[string]*tenurev1.Claim, n int) {
	t.Helper()
	shares := map[string]int{}
	for _, claim := range claims {
		shares[claim.GetMemberName()]++
	}
	for _, share := range shares {
		if len(shares) != n || math.Abs(float64(share*n)/float64(len(claims))-1) > 0.15 {
			t.Fatalf("the shares are %v, want %d even ones", shares, n)
		}
	}
}

// wantOnlyMoved checks that a member's objects have new tokens, and that no other was disturbed.
func wantOnlyMoved(t *testing.T, member string, before, after map[string]*tenurev1.Claim) {
	t.Helper()
	for name, was := range before {
		now := after[name]
		moves := was.GetMemberName() == member || now.GetMemberName() == member
		if moves && now.GetToken() <= was.GetToken() || !moves && now.GetToken() != was.GetToken() {
			t.Fatalf("as %s came or went, %v became %v", member, was, now)
		}
	}
}

func TestShardsAreEvenAndMoveOnlyWithTheirMember(t *testing.T) {
	one := servertest.Start(t)
	two := one.AddReplica()
	f := newFleet(dialGRPC(t, two), 10_000)
	for i := range 5 {
		f.join("a", fmt.Sprint("pod-", i), 0)
	}
	five := f.awaitShares()
	wantEven(t, five, 5)

	// Each replica restarts with most of the move still to come, so the elected one does.
	sixth := f.join("a", "pod-5", 0)
	for _, replica := range []*servertest.Server{one, two} {
		eventually(t, "claims drain", func() bool { return f.letGo(200) > 0 })
		replica.Restart()
	}
	six := f.awaitShares()
	wantEven(t, six, 6)
	wantOnlyMoved(t, "pod-5", five, six)

	f.deregister(sixth)
	again := f.awaitShares()
	wantEven(t, again, 5)
	wantOnlyMoved(t, "pod-5", six, again)
}
