package agentclient_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

var errLost = status.Error(codes.Unavailable, "lost by the test")

// loseFirst loses the first call of a method: its reply if delivered is set, and otherwise its request.
func loseFirst(method string, delivered bool) grpc.DialOption {
	var lost atomic.Bool
	return intercept(method, func(ctx context.Context, _ any, send func(context.Context) error) error {
		if lost.Swap(true) {
			return send(ctx)
		}
		if delivered {
			if err := send(ctx); err != nil {
				return err
			}
		}
		return errLost
	})
}

func TestLostCallsAreRepeated(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	for agent, delivered := range map[string]bool{"request": false, "reply": true} {
		var options []grpc.DialOption
		for _, method := range []string{"Register", "BatchAcquire", "UpdateClaim", "BatchRelease", "Deregister"} {
			options = append(options, loseFirst(method, delivered))
		}
		ctx, client := bounded(t), connect(t, server.GRPCAddr(), options...)
		member := join(t, client, agent)
		claim := acquire(t, member, agent)
		must(t, claim.Update(ctx, agentclient.Update{Priority: new(int32(7))}))
		if got := stored(t, client, agent); got.GetToken() != claim.Token() || got.GetPriority() != 7 {
			t.Fatalf("lost %s: stored %v, want token %d", agent, got, claim.Token())
		}
		must(t, claim.Release(ctx))
		wantState(t, client, agent, tenurev1.Claim_FREE)
		must(t, member.stop())
		must(t, client.DeleteAgent(ctx, agent, agentclient.DeleteAgentOptions{}))
	}
}

func TestGrantThatNoCallerReceivedIsReleased(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	direct := connect(t, server.GRPCAddr())
	for name, call := range map[string]func(context.Context, running, agentclient.Object) error{
		"grouped": func(ctx context.Context, m running, o agentclient.Object) error {
			_, err := m.Acquire(ctx, o)
			return err
		},
		"waiting": func(ctx context.Context, m running, o agentclient.Object) error {
			_, err := m.Acquire(ctx, o, agentclient.Wait(time.Minute))
			return err
		},
		"atomic": func(ctx context.Context, m running, o agentclient.Object) error {
			_, err := m.AcquireAtomic(ctx, []agentclient.Request{{Object: o}})
			return err
		},
	} {
		proxy := servertest.NewProxy(t, server.GRPCAddr())
		member := join(t, connect(t, proxy.Addr()), name)
		kept := acquire(t, member, name+"-kept")
		proxy.DropReplies()
		ctx, giveUp := context.WithCancel(bounded(t))
		result := async(func() error { return call(ctx, member, object(name)) })
		awaitReason(t, direct, name, tenurev1.Claim_ACQUIRED)
		giveUp()
		wantError(t, receive(t, result), context.Canceled)
		proxy.Cut()
		proxy.Heal()

		awaitReason(t, direct, name, tenurev1.Claim_RELEASED)
		wantState(t, direct, name+"-kept", tenurev1.Claim_HELD)
		must(t, kept.Context().Err())
	}
}

func TestAcquireThatCommitsLateIsReleased(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	delayed := make(chan *tenurev1.BatchAcquireRequest, 1)
	var lost atomic.Bool
	client := connect(t, server.GRPCAddr(), intercept("BatchAcquire", func(ctx context.Context, request any, send func(context.Context) error) error {
		if batch, ok := request.(*tenurev1.BatchAcquireRequest); ok && !lost.Swap(true) {
			delayed <- batch
			return errLost
		}
		return send(ctx)
	}))
	ctx := bounded(t)
	must(t, acquire(t, join(t, client, "a"), "web").Release(ctx))

	late, err := tenurev1.NewClaimServiceClient(client.Conn()).BatchAcquire(ctx, receive(t, delayed))
	must(t, err)
	if late.GetResults()[0].GetClaim() == nil {
		t.Fatalf("the late request was not granted: %v", late)
	}
	awaitReason(t, client, "web", tenurev1.Claim_RELEASED)
}

func TestReplyWithReleasedTokenIsNotHandedOut(t *testing.T) {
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
	ctx, a := bounded(t), join(t, client, "a")
	var slow *agentclient.Claim
	result := async(func() (err error) {
		slow, err = a.Acquire(ctx, object("web"))
		return err
	})
	receive(t, answered)
	fast := acquire(t, a, "web")
	must(t, fast.Release(ctx))
	close(deliver)

	must(t, receive(t, result))
	if current := stored(t, client, "web").GetToken(); slow.Token() != current || current <= fast.Token() {
		t.Errorf("got token %d after releasing %d; the server has %d", slow.Token(), fast.Token(), current)
	}
}

func TestReleaseGoesOnAfterItsCallerGivesUp(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	proxy := servertest.NewProxy(t, server.GRPCAddr())
	a := join(t, connect(t, proxy.Addr()), "a")
	claim := acquire(t, a, "web")
	proxy.Drop()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	wantError(t, claim.Release(ctx), context.DeadlineExceeded)
	proxy.Cut()
	proxy.Heal()
	if next := acquire(t, a, "web"); next.Token() <= claim.Token() {
		t.Errorf("got token %d after releasing %d", next.Token(), claim.Token())
	}
}
