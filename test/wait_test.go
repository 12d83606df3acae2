package test

import (
	"context"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

type waitResult struct {
	claim *tenurev1.Claim
	err   error
}

// startWaiting asks for a held object with the longest wait, and returns once the call is in the queue.
func (c *client) startWaiting(ctx context.Context, uid, name string) <-chan waitResult {
	c.t.Helper()
	result := make(chan waitResult, 1)
	go func() {
		reply, err := c.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: uid, Object: object(name), Wait: durationpb.New(api.MaxWait)})
		result <- waitResult{reply.GetClaim(), err}
	}()
	c.awaitPlace(uid, name)
	return result
}

func (c *client) awaitPlace(uid, name string) (place int32) {
	c.t.Helper()
	eventually(c.t, "the call is in the queue", func() bool {
		reply, err := c.GetClaim(c.ctx, &tenurev1.GetClaimRequest{Object: object(name), WaiterUid: uid})
		place = reply.GetPlace()
		return err == nil && place != 0
	})
	return place
}

func TestWaitersOnAnotherReplicaAreGrantedInTurn(t *testing.T) {
	t.Parallel()
	overBoth(t, func(t *testing.T, server *servertest.Server, dial dialer) {
		c, other := dial(t, server), dial(t, server.AddReplica())
		held := c.acquire(c.register("a"), "web")
		b, d := other.startWaiting(c.ctx, c.register("b"), "web"), other.startWaiting(c.ctx, c.register("d"), "web")
		for _, next := range []<-chan waitResult{b, d} {
			c.release(held)
			got := <-next
			if must(t, got.err); got.claim.GetToken() <= held.GetToken() {
				t.Fatalf("the token went from %d to %d", held.GetToken(), got.claim.GetToken())
			}
			held = got.claim
		}
	})
}

func TestWaiterWhoseLeaseEndedIsNotGranted(t *testing.T) {
	t.Parallel()
	c := dialGRPC(t, servertest.Start(t))
	held, b := c.acquire(c.register("a"), "web"), c.register("b")
	waiting := c.startWaiting(c.ctx, b, "web")
	c.deregister(b)
	c.release(held)

	wantReason(t, (<-waiting).err, api.ReasonLeaseEnded)
	if claim := c.get("web"); claim.GetReason() != tenurev1.Claim_RELEASED {
		t.Errorf("got %v, want it as it was released", claim)
	}
}

func TestWaiterThatGaveUpIsNotGranted(t *testing.T) {
	t.Parallel()
	c := dialGRPC(t, servertest.Start(t))
	held := c.acquire(c.register("a"), "web")
	ctx, giveUp := context.WithCancel(c.ctx)
	first := c.startWaiting(ctx, c.register("b"), "web")
	giveUp()
	<-first
	second := c.startWaiting(c.ctx, c.register("d"), "web")
	c.release(held)

	if got := <-second; got.claim.GetAgent() != "d" {
		t.Errorf("got %v, %v; want a grant to d", got.claim, got.err)
	}
}

func TestTheRefusalThatEndsAWaitHasATicket(t *testing.T) {
	t.Parallel()
	overBoth(t, func(t *testing.T, server *servertest.Server, dial dialer) {
		c := dial(t, server)
		held, b := c.acquire(c.register("a"), "web"), c.register("b")
		request := &tenurev1.AcquireRequest{MemberUid: b, Object: object("web"), Wait: durationpb.New(time.Second)}
		request.Ticket = wantReason(t, errOf(c.Acquire(c.ctx, request)), api.ReasonClaimHeld).Ticket
		d := c.register("d")
		c.startWaiting(c.ctx, d, "web")
		wantReason(t, errOf(c.Acquire(c.ctx, &tenurev1.AcquireRequest{MemberUid: d, Object: object("web"), Ticket: request.GetTicket()})), api.ReasonInvalidArgument)

		request.Wait = durationpb.New(api.MaxWait)
		granted := make(chan error)
		go func() { granted <- errOf(c.Acquire(c.ctx, request)) }()
		if place := c.awaitPlace(b, "web"); place != 1 {
			t.Fatalf("the ticket gave place %d", place)
		}
		c.release(held)
		must(t, <-granted)
	})
}

func TestAWriterIsGrantedWhenTheLastReaderDies(t *testing.T) {
	t.Parallel()
	c := dialGRPC(t, servertest.Start(t))
	reader := c.register("reader")
	must(t, errOf(c.Acquire(c.ctx, &tenurev1.AcquireRequest{MemberUid: reader, Object: object("web"), Slots: 10})))
	writer := c.startWaiting(c.ctx, c.register("writer"), "web")
	c.deregister(reader)
	must(t, (<-writer).err)
}

func TestTheLibraryKeepsItsPlaceWhenItsReplicaIsKilled(t *testing.T) {
	t.Parallel()
	shared := "--etcd-endpoints=" + startEtcd(t).Endpoint()
	doomed, survivor := serve(t, shared), serve(t, shared)
	c := dialGRPC(t, survivor)
	eventually(t, "the store has queues", func() bool {
		reply, err := c.Register(c.ctx, &tenurev1.RegisterRequest{Agent: "probe"})
		return err == nil && reply.GetFormat() >= 2
	})
	held := c.acquire(c.register("a"), "web")

	// The library reaches the survivor only once the other is dead.
	proxy := servertest.NewProxy(t, survivor.grpc)
	proxy.Drop()
	client, err := agentclient.New(agentclient.Config{Endpoints: []string{doomed.grpc, proxy.Addr()}})
	must(t, err)
	defer client.Close()
	member, err := client.NewMember(agentclient.MemberConfig{Agent: "b", TTL: time.Minute})
	must(t, err)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	running.Go(func() { _ = member.Start(ctx) })
	uid, err := member.WaitRegistered(ctx)
	must(t, err)
	granted := make(chan error, 1)
	go func() {
		granted <- errOf(member.Acquire(ctx, api.ObjectFromProto(object("web")), agentclient.Wait(time.Hour)))
	}()
	c.awaitPlace(uid, "web")
	c.startWaiting(ctx, c.register("d"), "web")

	doomed.kill()
	eventually(t, "the dead replica's call has left", func() bool { return c.get("web").GetWaiterCount() == 1 })
	proxy.Heal()
	if place := c.awaitPlace(uid, "web"); place != 1 {
		t.Fatalf("it came back to place %d", place)
	}
	c.release(held)
	must(t, <-granted)
}
