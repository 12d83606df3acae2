package agentclient_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

func shard(t *testing.T, client *agentclient.Client, name string) running {
	t.Helper()
	return start(t, client, agentclient.MemberConfig{Agent: "a", Name: name, TTL: time.Hour, Mode: tenurev1.Agent_SHARDED})
}

func wantEvent(t *testing.T, events <-chan agentclient.HoldEvent, want agentclient.EventType) agentclient.HoldEvent {
	t.Helper()
	got := receive(t, events)
	if got.Type != want {
		t.Fatalf("got %+v, want %s", got, want)
	}
	return got
}

func TestShardsAreToldWhatTheyGainAndLose(t *testing.T) {
	t.Parallel()
	const objects = 200
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	idle := func(context.Context, *agentclient.Claim) error { return nil }
	first := shard(t, client, "pod-1")
	firstEvents := holds(t, first)
	for _, request := range requests("web", objects) {
		must(t, first.Do(ctx, request.Object, idle, agentclient.Sticky()))
		wantEvent(t, firstEvents, agentclient.Gained)
	}

	second := shard(t, client, "pod-2")
	secondEvents, moved := holds(t, second), 0
	uidOf(t, second)
	for _, request := range requests("web", objects) {
		if err := second.Do(ctx, request.Object, idle, agentclient.Wait(time.Millisecond)); !errors.Is(err, agentclient.ErrNotAssigned) {
			moved++
		} else if held, ok := errors.AsType[*agentclient.HeldError](err); !ok || held.MemberName != "pod-1" {
			t.Fatalf("got %v, want it to name pod-1", err)
		}
	}
	if moved == 0 || moved == objects {
		t.Fatalf("%d of %d objects moved", moved, objects)
	}
	for range moved {
		wantCause(t, wantEvent(t, firstEvents, agentclient.Lost).Cause, tenurev1.Claim_REBALANCED)
		gained := wantEvent(t, secondEvents, agentclient.Gained)
		must(t, second.Do(ctx, gained.Object, func(ctx context.Context, claim *agentclient.Claim) error {
			if valid, err := client.Check(ctx, gained.Object, claim.Token()); !valid || claim.Token() != gained.Token {
				t.Errorf("working under token %d after %+v: valid is %t, %v", claim.Token(), gained, valid, err)
			}
			return nil
		}))
	}

	must(t, second.stop())
	for range moved {
		wantError(t, wantEvent(t, secondEvents, agentclient.Lost).Cause, agentclient.ErrStopped)
		wantEvent(t, firstEvents, agentclient.Gained)
	}
}

func TestShareComesBackAfterAReleaseAndAFreeze(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a := shard(t, client, "pod-1")
	events, claim := holds(t, a), acquire(t, a, "web", agentclient.Sticky())
	wantEvent(t, events, agentclient.Gained)
	must(t, claim.Release(ctx))
	wantError(t, wantEvent(t, events, agentclient.Lost).Cause, agentclient.ErrReleased)
	if got := wantEvent(t, events, agentclient.Gained); got.Reason != tenurev1.Claim_ASSIGNED || got.Token <= claim.Token() {
		t.Fatalf("got %+v after releasing token %d", got, claim.Token())
	}

	_, err := client.Freeze(ctx, "a", agentclient.Freeze{Duration: time.Hour})
	must(t, err)
	wantError(t, wantEvent(t, events, agentclient.Lost).Cause, agentclient.ErrMemberPaused)
	_, err = client.Resume(ctx, "a")
	must(t, err)
	if got := wantEvent(t, events, agentclient.Gained); got.Token != stored(t, client, "web").GetToken() {
		t.Fatalf("got %+v, which the server does not have", got)
	}

	claim = acquire(t, a, "web")
	releaseBehindItsBack(t, client, a, claim)
	wantError(t, awaitEnd(claim.Context(), t), agentclient.ErrStaleToken)
}

// withoutRemovals is a watch on which news of a hold's end is still to come.
type withoutRemovals struct{ grpc.ClientStream }

func (s withoutRemovals) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if claims, ok := message.(*tenurev1.WatchClaimsResponse); ok {
		claims.Events = slices.DeleteFunc(claims.GetEvents(), func(event *tenurev1.WatchClaimsResponse_Event) bool {
			return event.GetType() == tenurev1.WatchClaimsResponse_Event_REMOVED
		})
	}
	return err
}

func TestLateNewsOfAReleasedHoldIsNoGain(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	ctx, direct, watches := bounded(t), connect(t, server.GRPCAddr()), servertest.NewProxy(t, server.GRPCAddr())
	lagging := grpc.WithChainStreamInterceptor(
		func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
			stream, err := open(ctx, desc, conn, method, options...)
			return withoutRemovals{stream}, err
		})
	a, b := join(t, direct, "a"), join(t, connect(t, server.GRPCAddr(), lagging, watchThrough(t, watches)), "b")
	events := holds(t, b)
	give := func(name string) {
		must(t, acquire(t, a, name).Transfer(ctx, agentclient.Successor{Agent: "b", MemberUID: uidOf(t, b)}))
	}
	give("before")
	wantEvent(t, events, agentclient.Gained)

	watches.Drop()
	give("web")
	claim := acquire(t, b, "web")
	wantEvent(t, events, agentclient.Gained)
	must(t, claim.Release(ctx))
	wantEvent(t, events, agentclient.Lost)
	give("after")
	watches.Heal()
	if got := wantEvent(t, events, agentclient.Gained); got.Object.Name != "after" {
		t.Errorf("got %+v after it was released", got)
	}
	if again := acquire(t, b, "web"); again.Token() <= claim.Token() {
		t.Errorf("got token %d after releasing %d", again.Token(), claim.Token())
	}
}

func TestOperatorSeesMembersAndConflicts(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	ctx, client := bounded(t), connect(t, server.GRPCAddr())
	acquire(t, join(t, client, "a"), "web")
	b := join(t, client, "b")
	_, err := b.Acquire(ctx, object("web"))
	wantError(t, err, agentclient.ErrClaimHeld)
	_, err = client.Revoke(ctx, object("web"), stored(t, client, "other").GetEtag())
	wantError(t, err, agentclient.ErrEtagMismatch)
	eventually(t, "the conflict is listed", func() bool {
		for conflict, err := range client.ListConflicts(ctx, agentclient.ConflictFilter{Agent: "b"}) {
			must(t, err)
			return conflict.GetOwner() == "a" && conflict.GetCount() == 1
		}
		return false
	})

	proxy := servertest.NewProxy(t, server.GRPCAddr())
	next, stop := iter.Pull2(connect(t, proxy.Addr()).WatchMembers(ctx, agentclient.MemberFilter{Agent: "b"}))
	defer stop()
	expect := func(kind agentclient.EventType, name string) {
		t.Helper()
		event, err, _ := next()
		must(t, err)
		if event.Type != kind || event.Member.GetName() != name {
			t.Fatalf("got %v, want %s %s", event, kind, name)
		}
	}
	expect(agentclient.Changed, "pod-1")
	expect(agentclient.Synced, "")
	proxy.Drop()
	must(t, b.stop())
	uidOf(t, start(t, client, agentclient.MemberConfig{Agent: "b", Name: "outsider", External: true}))
	proxy.Cut()
	proxy.Heal()
	expect(agentclient.Changed, "outsider")
	expect(agentclient.Removed, "pod-1")
	expect(agentclient.Synced, "")
}
