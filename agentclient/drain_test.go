package agentclient_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

// roundTrip returns once the member's earlier releases have had the time to be answered.
func roundTrip(t *testing.T, m running) {
	t.Helper()
	must(t, acquire(t, m, "round-trip").Release(bounded(t)))
}

func TestDrainWaitsForTheWork(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a := join(t, client, "a")

	must(t, a.Do(ctx, object("idle"), func(context.Context, *agentclient.Claim) error { return nil }))
	revoke(t, client, "idle")
	eventually(t, "an idle claim is released", func() bool { return stored(t, client, "idle").GetState() == tenurev1.Claim_FREE })

	must(t, a.Do(ctx, object("busy"), func(ctx context.Context, _ *agentclient.Claim) error {
		revoke(t, client, "busy")
		wantError(t, awaitEnd(ctx, t), agentclient.ErrDrained)
		roundTrip(t, a)
		wantState(t, client, "busy", tenurev1.Claim_DRAINING)
		return nil
	}))
	wantState(t, client, "busy", tenurev1.Claim_FREE)

	kept := acquire(t, a, "kept")
	revoke(t, client, "kept")
	wantError(t, awaitEnd(kept.Context(), t), agentclient.ErrDrained)
	roundTrip(t, a)
	wantState(t, client, "kept", tenurev1.Claim_DRAINING)
	_, err := a.Acquire(ctx, object("kept"), agentclient.Wait(time.Millisecond))
	wantError(t, err, agentclient.ErrClaimDraining)
	wantError(t, err, agentclient.ErrClaimHeld)
	wantError(t, kept.Transfer(ctx, agentclient.Successor{Agent: "a"}), agentclient.ErrDrained)
	must(t, kept.Release(ctx))
	wantState(t, client, "kept", tenurev1.Claim_FREE)
}

func TestClaimThatIsNeverReleasedTimesOut(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	_, err := client.ApplyAgent(ctx, &tenurev1.Agent{Name: "a", DrainTimeout: durationpb.New(time.Second)}, agentclient.ApplyOptions{})
	must(t, err)
	a := start(t, client, agentclient.MemberConfig{Agent: "a", TTL: 4 * time.Second})
	first, other := acquire(t, a, "web"), acquire(t, a, "other")
	revoke(t, client, "web")
	receive(t, first.Context().Done())
	if second := acquire(t, a, "web", agentclient.Wait(waitLimit)); second.Token() <= first.Token() {
		t.Errorf("got token %d after %d", second.Token(), first.Token())
	}
	must(t, first.Release(ctx))
	wantState(t, client, "web", tenurev1.Claim_HELD)
	must(t, context.Cause(other.Context())) // heartbeats counted all through the drain
}

func TestGrantThatDrainsInFlightIsNotHandedOut(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	answered, deliver := make(chan struct{}), make(chan struct{})
	client := connect(t, servertest.Start(t).GRPCAddr(), intercept("BatchAcquire", func(ctx context.Context, _ any, send func(context.Context) error) error {
		first, err := calls.Add(1) == 1, send(ctx)
		if first {
			close(answered)
			<-deliver
		}
		return err
	}))
	a := join(t, client, "a")
	result := async(func() error {
		_, err := a.Acquire(bounded(t), object("web"))
		return err
	})
	receive(t, answered)
	acquire(t, join(t, client, "b"), "web", agentclient.Preempt(), agentclient.Priority(1))
	close(deliver)
	wantError(t, receive(t, result), agentclient.ErrClaimHeld)
}

func TestStalledWatchIsStartedAgain(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	var watches atomic.Int64
	client := connect(t, server.GRPCAddr(), grpc.WithChainStreamInterceptor(
		func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
			if desc.StreamName == "WatchClaims" && watches.Add(1) == 1 {
				<-ctx.Done()
			}
			return open(ctx, desc, conn, method, options...)
		}))
	claim := acquire(t, start(t, client, agentclient.MemberConfig{Agent: "a", TTL: 8 * time.Second}), "web")
	revoke(t, client, "web")
	wantError(t, awaitEnd(claim.Context(), t), agentclient.ErrDrained)
}

func TestPreemptionThatIsGivenUpIsCancelled(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	ctx, client := bounded(t), connect(t, server.GRPCAddr())
	held := acquire(t, join(t, client, "a"), "web", agentclient.Priority(1))
	b := join(t, client, "b")

	_, err := b.Acquire(ctx, object("web"), agentclient.Preempt(), agentclient.Priority(1))
	wantError(t, err, agentclient.ErrClaimHeld)
	must(t, held.Context().Err())

	_, err = b.Acquire(ctx, object("web"), agentclient.Preempt(), agentclient.Priority(2), agentclient.Wait(time.Millisecond))
	if refusal, ok := errors.AsType[*agentclient.HeldError](err); !ok || refusal.Agent != "a" || !errors.Is(err, agentclient.ErrClaimDraining) {
		t.Fatalf("got %v, want to hear that a is draining", err)
	}
	eventually(t, "the request is cancelled", func() bool { return stored(t, client, "web").GetSuccessor() == nil })
	must(t, held.Release(ctx))
	wantState(t, client, "web", tenurev1.Claim_FREE)
}

func TestGrantThatBeatsItsCancellationIsReleased(t *testing.T) {
	t.Parallel()
	proceed := make(chan struct{})
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr(), intercept("CancelPreemption", func(ctx context.Context, _ any, send func(context.Context) error) error {
		<-proceed
		return send(ctx)
	}))
	held := acquire(t, join(t, client, "a"), "web")
	_, err := join(t, client, "b").Acquire(ctx, object("web"), agentclient.Preempt(), agentclient.Priority(1), agentclient.Wait(time.Millisecond))
	released := held.Release(ctx)
	winner := stored(t, client, "web").GetAgent()
	close(proceed)
	wantError(t, err, agentclient.ErrClaimDraining)
	must(t, released)
	if winner != "b" {
		t.Fatalf("the object went to %q", winner)
	}
	awaitReason(t, client, "web", tenurev1.Claim_RELEASED)
}

func TestBatchPreempts(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a, wanted := join(t, client, "a"), requests("web", 20, agentclient.Preempt(), agentclient.Priority(1))
	for _, request := range wanted {
		must(t, a.Do(ctx, request.Object, func(context.Context, *agentclient.Claim) error { return nil }))
	}
	for _, result := range join(t, client, "b").BatchAcquire(ctx, wanted) {
		must(t, result.Err)
	}
}
