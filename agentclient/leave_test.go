package agentclient_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

func TestStoppingMemberLeavesHandedClaimsAlone(t *testing.T) {
	t.Parallel()
	var beats, releases atomic.Int64
	// With its reports lost, the member stays an assignee.
	unreported := intercept("Heartbeat", func(ctx context.Context, request any, send func(context.Context) error) error {
		if beat, ok := request.(*tenurev1.HeartbeatRequest); ok {
			beat.Report = nil
		}
		return send(ctx)
	})
	addr := servertest.Start(t).GRPCAddr()
	ctx, client := bounded(t), connect(t, addr, unreported, countSuccesses("Heartbeat", &beats), countSuccesses("BatchRelease", &releases))
	a := start(t, client, agentclient.MemberConfig{Agent: "a", TTL: 4 * time.Second, Mode: tenurev1.Agent_SHARDED})
	given := acquire(t, join(t, connect(t, addr), "b"), "given")
	must(t, a.Do(ctx, object("slow"), func(work context.Context, _ *agentclient.Claim) error {
		a.cancel()
		receive(t, work.Done())
		must(t, given.Transfer(ctx, agentclient.Successor{Agent: "a"}))
		goal := beats.Load() + 3
		eventually(t, "heartbeats go on", func() bool { return beats.Load() >= goal })
		wantState(t, client, "given", tenurev1.Claim_HELD)
		return nil
	}))
	must(t, a.wait())
	if releases.Load() != 0 {
		t.Errorf("the member sent %d releases as it stopped", releases.Load())
	}
	wantState(t, client, "given", tenurev1.Claim_RESERVED)
}

func TestStoppingMemberLeavesTheShares(t *testing.T) {
	t.Parallel()
	const objects = 32
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	first := shard(t, client, "pod-1")
	for _, request := range requests("web", objects) {
		must(t, first.Do(ctx, request.Object, func(context.Context, *agentclient.Claim) error { return nil }, agentclient.Sticky()))
	}
	var share agentclient.ClaimFilter
	must(t, first.Do(ctx, object("web0"), func(_ context.Context, claim *agentclient.Claim) error {
		share.MemberUID = uidOf(t, shard(t, client, "pod-2"))
		first.cancel()
		eventually(t, "the idle objects have moved", func() bool { return countClaims(t, client, share) == objects-1 })
		if got := stored(t, client, "web0").GetToken(); got != claim.Token() {
			t.Errorf("the token went from %d to %d under a running call", claim.Token(), got)
		}
		return nil
	}))
	eventually(t, "the last object has moved", func() bool { return countClaims(t, client, share) == objects })
}

func TestEvictionWaitsForRelease(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a, b := join(t, client, "a"), join(t, client, "b")
	live, drained := acquire(t, a, "live"), acquire(t, a, "drained")
	revoke(t, client, "drained")
	wantError(t, awaitEnd(drained.Context(), t), agentclient.ErrDrained)
	must(t, client.Evict(ctx, uidOf(t, a)))
	wantError(t, awaitEnd(live.Context(), t), agentclient.ErrLeaseEnded)

	for _, claim := range []*agentclient.Claim{live, drained} {
		_, err := b.Acquire(ctx, object("live"), agentclient.Wait(300*time.Millisecond))
		wantError(t, err, agentclient.ErrClaimHeld)
		must(t, claim.Release(ctx))
	}
	acquire(t, b, "live", agentclient.Wait(waitLimit))
}

func TestEvictionWaitsNoLongerThanTheTTL(t *testing.T) {
	t.Parallel()
	client := connect(t, servertest.Start(t).GRPCAddr())
	a := start(t, client, agentclient.MemberConfig{Agent: "a", TTL: 4 * time.Second})
	claim, uid := acquire(t, a, "web"), uidOf(t, a)
	must(t, client.Evict(bounded(t), uid))
	wantError(t, awaitEnd(claim.Context(), t), agentclient.ErrLeaseEnded)
	if uidOf(t, a) == uid {
		t.Error("the member kept its uid")
	}
}
