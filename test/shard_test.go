package test

import (
	"fmt"
	"maps"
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

// awaitShares returns the claims once n members hold even shares, and each claim is held by its assignee.
//
// The placement follows the weights, so it may change while the claims are being made. It stays once the shares are even.
func (f fleet) awaitShares(n int) (claims map[string]*tenurev1.Claim) {
	eventually(f.t, fmt.Sprint(n, " members hold even shares, and each object is with its assignee"), func() bool {
		if f.letGo(api.MaxPageSize) > 0 {
			return false
		}
		claims = f.held()
		if len(claims) != len(f.objects) || !even(claims, n) {
			return false
		}
		return maps.EqualFunc(claims, f.assignees(), func(claim *tenurev1.Claim, name string) bool { return claim.GetMemberName() == name })
	})
	return claims
}

// held returns the agent's HELD claims by name.
func (f fleet) held() map[string]*tenurev1.Claim {
	claims := map[string]*tenurev1.Claim{}
	request := &tenurev1.ListClaimsRequest{Agent: "a", State: tenurev1.Claim_HELD, PageSize: api.MaxPageSize}
	for {
		page, err := f.ListClaims(f.ctx, request)
		must(f.t, err)
		for _, claim := range page.GetClaims() {
			claims[claim.GetObject().GetName()] = claim
		}
		request.PageToken = page.GetNextPageToken()
		if request.PageToken == "" {
			return claims
		}
	}
}

// even reports whether each of n members holds from 0.85 to 1.10 times the mean.
func even(claims map[string]*tenurev1.Claim, n int) bool {
	shares := map[string]int{}
	for _, claim := range claims {
		shares[claim.GetMemberName()]++
	}
	for _, share := range shares {
		if 100*share*n < 85*len(claims) || 100*share*n > 110*len(claims) {
			return false
		}
	}
	return len(shares) == n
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
	f.assignees()
	five := f.awaitShares(5)

	// Each replica restarts with most of the move still to come, so the elected one does.
	sixth := f.join("a", "pod-5", 0)
	for _, replica := range []*servertest.Server{one, two} {
		eventually(t, "claims drain", func() bool { return f.letGo(200) > 0 })
		replica.Restart()
	}
	six := f.awaitShares(6)
	wantOnlyMoved(t, "pod-5", five, six)

	f.deregister(sixth)
	again := f.awaitShares(5)
	wantOnlyMoved(t, "pod-5", six, again)
}
