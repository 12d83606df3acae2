package agentclient_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

func countSuccesses(method string, count *atomic.Int64) grpc.DialOption {
	return intercept(method, func(ctx context.Context, _ any, send func(context.Context) error) error {
		err := send(ctx)
		if err == nil {
			count.Add(1)
		}
		return err
	})
}

// awaitBeats waits for n more heartbeats, and fails if the claim ends meanwhile.
func awaitBeats(t *testing.T, beats *atomic.Int64, n int64, claim *agentclient.Claim) {
	t.Helper()
	goal := beats.Load() + n
	eventually(t, "heartbeats are answered", func() bool { return beats.Load() >= goal })
	must(t, context.Cause(claim.Context()))
}

func TestContextEndsBeforeRivalIsGranted(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*servertest.Proxy){
		"all traffic dropped": (*servertest.Proxy).Drop,
		"replies dropped":     (*servertest.Proxy).DropReplies,
		"long delay":          func(p *servertest.Proxy) { p.Delay(5 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := servertest.Start(t)
			proxy := servertest.NewProxy(t, server.GRPCAddr())
			a := start(t, connect(t, proxy.Addr()), agentclient.MemberConfig{Agent: "a", Name: "pod-1", TTL: 4 * time.Second})
			first := acquire(t, a, "web")
			done := first.Context().Done() // taken early, so that only the timer can close it
			fault(proxy)
			hanging := async(func() error {
				_, err := a.Acquire(bounded(t), object("other"))
				return err
			})

			second := acquire(t, join(t, connect(t, server.GRPCAddr()), "b"), "web", agentclient.Wait(waitLimit))
			select {
			case <-done:
			default:
				t.Fatal("the rival was granted while the holder's context was live")
			}
			wantError(t, context.Cause(first.Context()), agentclient.ErrLeaseEnded)
			wantError(t, receive(t, hanging), agentclient.ErrLeaseEnded)

			proxy.Heal()
			must(t, second.Release(bounded(t)))
			if third := acquire(t, a, "web"); first.Token() >= second.Token() || second.Token() >= third.Token() {
				t.Errorf("tokens went %d, %d, %d", first.Token(), second.Token(), third.Token())
			}
		})
	}
}

func TestFailoverKeepsTheLease(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	replica := server.AddReplica()
	proxy := servertest.NewProxy(t, server.GRPCAddr())
	var beats atomic.Int64
	client := connectAll(t, []string{proxy.Addr(), replica.GRPCAddr(), server.GRPCAddr()}, countSuccesses("Heartbeat", &beats))
	a := start(t, client, agentclient.MemberConfig{Agent: "a", TTL: 4 * time.Second})
	claim := acquire(t, a, "web")

	proxy.Drop()
	acquire(t, a, "sent-into-the-void")
	awaitBeats(t, &beats, 1, claim)
	replica.Stop()
	awaitBeats(t, &beats, 5, claim)
	wantState(t, client, "web", tenurev1.Claim_HELD)
}

func TestRestartKeepsTheLease(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	client := connect(t, server.GRPCAddr())
	a := join(t, client, "a")
	claim := acquire(t, a, "web")
	server.Restart()
	acquire(t, a, "other")
	must(t, claim.Context().Err())
	if stored(t, client, "web").GetToken() != claim.Token() {
		t.Error("the claim lost its token")
	}
}

func TestRegistersAgainOnlyAfterWorkHasStopped(t *testing.T) {
	t.Parallel()
	var registrations atomic.Int64
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr(), countSuccesses("Register", &registrations))
	a := start(t, client, agentclient.MemberConfig{Agent: "a", TTL: 4 * time.Second})
	uid, err := a.WaitRegistered(ctx)
	must(t, err)
	must(t, a.Do(ctx, object("web"), func(work context.Context, _ *agentclient.Claim) error {
		_, err := tenurev1.NewMemberServiceClient(client.Conn()).Deregister(ctx, &tenurev1.DeregisterRequest{MemberUid: uid})
		must(t, err)
		receive(t, work.Done())
		wantError(t, context.Cause(work), agentclient.ErrLeaseEnded)

		// With the wrong context, this waits for a registration that waits for this call.
		_, err = a.Acquire(ctx, object("other"))
		wantError(t, err, agentclient.ErrLeaseEnded)

		brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		defer cancel()
		_, err = a.WaitRegistered(brief)
		wantError(t, err, context.DeadlineExceeded)
		return nil
	}))
	acquire(t, a, "web")
	if got := stored(t, client, "web").GetMemberUid(); got == uid || registrations.Load() != 2 {
		t.Errorf("held by %s after %d registrations; the first was %s", got, registrations.Load(), uid)
	}
}

func TestExitHoldsOnUntilWorkHasStopped(t *testing.T) {
	t.Parallel()
	var beats atomic.Int64
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr(), countSuccesses("Heartbeat", &beats))
	a := start(t, client, agentclient.MemberConfig{Agent: "a", TTL: 4 * time.Second})
	acquire(t, a, "plain")
	must(t, a.Do(ctx, object("web"), func(work context.Context, claim *agentclient.Claim) error {
		a.cancel()
		receive(t, work.Done())
		wantError(t, context.Cause(work), agentclient.ErrStopped)
		goal := beats.Load() + 2
		eventually(t, "heartbeats go on", func() bool { return beats.Load() >= goal })
		wantState(t, client, "web", tenurev1.Claim_HELD)
		return claim.Disown(work)
	}, agentclient.Sticky()))
	must(t, a.wait())
	wantState(t, client, "web", tenurev1.Claim_FREE)
	wantState(t, client, "plain", tenurev1.Claim_FREE)
	_, err := a.Acquire(ctx, object("web"))
	wantError(t, err, agentclient.ErrStopped)
}

func TestWaitsForItsNameToBeFree(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	crashed, err := tenurev1.NewMemberServiceClient(client.Conn()).Register(ctx, &tenurev1.RegisterRequest{Agent: "a", Name: "pod-1", Ttl: durationpb.New(api.MinTTL)})
	must(t, err)
	uid, err := join(t, client, "a").WaitRegistered(ctx)
	must(t, err)
	if uid == crashed.GetMember().GetUid() {
		t.Error("the member took over its namesake's uid")
	}
}

func TestReportsTravelWithHeartbeats(t *testing.T) {
	t.Parallel()
	var beats atomic.Int64
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr(), countSuccesses("Heartbeat", &beats))
	a := start(t, client, agentclient.MemberConfig{Agent: "a", TTL: 4 * time.Second, Report: &tenurev1.Report{Role: "Learner"}})
	claim := acquire(t, a, "web")
	role := func() string {
		for member, err := range client.ListMembers(ctx, agentclient.MemberFilter{Agent: "a"}) {
			must(t, err)
			return member.GetReport().GetRole()
		}
		return ""
	}
	must(t, a.SetReport(&tenurev1.Report{Role: "Oversized", Attributes: map[string]string{"k": strings.Repeat("x", 2*api.MaxMapBytes)}}))
	awaitBeats(t, &beats, 2, claim)
	if role() != "Learner" {
		t.Errorf("the role is %q after a refused report", role())
	}
	must(t, a.SetReport(&tenurev1.Report{Role: "Leader"}))
	eventually(t, "the report arrives", func() bool { return role() == "Leader" })
}

func TestStartEndsWhenItCannotGoOn(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	refused := start(t, client, agentclient.MemberConfig{Agent: "a", Report: &tenurev1.Report{Attributes: map[string]string{"k": strings.Repeat("x", 2*api.MaxMapBytes)}}})
	wantError(t, refused.wait(), agentclient.ErrLimitExceeded)
	_, err := refused.Acquire(ctx, object("web"))
	wantError(t, err, agentclient.ErrStopped)
	if err := refused.Start(ctx); err == nil || errors.Is(err, agentclient.ErrLimitExceeded) {
		t.Errorf("a second Start returned %v", err)
	}

	orphan := start(t, client, agentclient.MemberConfig{Agent: "a", TTL: 4 * time.Second})
	claim := acquire(t, orphan, "web")
	must(t, client.Close())
	wantError(t, orphan.wait(), agentclient.ErrClosed)
	wantError(t, context.Cause(claim.Context()), agentclient.ErrClosed)
}
