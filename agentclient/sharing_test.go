package agentclient_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/server/servertest"
)

func aspect(name, aspect string) agentclient.Object {
	o := object(name)
	o.Aspect = aspect
	return o
}

func TestAMemberTellsAspectsApart(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a, b := join(t, client, "a"), join(t, client, "b")
	events, plain := holds(t, b), acquire(t, a, "web")
	backup, err := a.Acquire(ctx, aspect("web", "backup"))
	must(t, err)
	must(t, backup.Transfer(ctx, agentclient.Successor{Agent: "b", MemberUID: uidOf(t, b)}))
	if got := wantEvent(t, events, agentclient.Gained).Object.Canonical(); got != backup.Object().Canonical() || plain.Context().Err() != nil {
		t.Errorf("b gained %s, and the claim on the plain object ended with %v", got, plain.Context().Err())
	}
	for filter, want := range map[agentclient.ClaimFilter]string{{}: "ab", {PlainOnly: true}: "a", {Aspect: "backup"}: "b"} {
		owners := ""
		for claim, err := range client.ListClaims(ctx, filter) {
			must(t, err)
			owners += claim.GetAgent()
		}
		if owners != want {
			t.Errorf("%+v lists the claims of %q, want %q", filter, owners, want)
		}
	}
	wantError(t, client.ReportObjects(ctx, []agentclient.Facts{{Object: backup.Object()}}), agentclient.ErrInvalidArgument)
}

func TestClaimsWithOneKeyAreWithOneMember(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	first := shard(t, client, "pod-1")
	uidOf(t, shard(t, client, "pod-2"))
	uidOf(t, first)
	for i := range 20 {
		err := first.Do(ctx, object(fmt.Sprint(i)), func(ctx context.Context, claim *agentclient.Claim) error {
			return claim.Update(ctx, agentclient.Update{Weight: new(int32(3))})
		}, agentclient.Sticky(), agentclient.ShardKey("shop"), agentclient.Weight(3))
		if !errors.Is(err, agentclient.ErrNotAssigned) {
			must(t, err)
		}
	}
	status, err := client.Status(ctx, "a")
	must(t, err)
	if shares := status.GetAgents()[0].GetShares(); len(shares) != 1 || shares[0].GetClaims() != 20 || shares[0].GetWeight() != 60 {
		t.Errorf("got the shares %v, want one of 20 claims that weigh 60", shares)
	}
	_, err = first.Acquire(ctx, object("plain"), agentclient.ShardKey("shop"))
	wantError(t, err, agentclient.ErrInvalidArgument)
}
