package agentclient_test

import (
	"context"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

// peer has a lease so long that no regular heartbeat leaves during a test.
func peer(t *testing.T, client *agentclient.Client, name string, priority int32) running {
	t.Helper()
	m := start(t, client, agentclient.MemberConfig{Agent: "a", Name: name, TTL: time.Hour, Mode: tenurev1.Agent_SINGLE_ACTIVE, Priority: priority})
	uidOf(t, m)
	return m
}

func awaitActivity(t *testing.T, m running, want tenurev1.Member_Activity) (status *tenurev1.Member) {
	t.Helper()
	eventually(t, "the member is "+want.String(), func() bool {
		var err error
		status, err = m.Status(bounded(t))
		must(t, err)
		return status.GetActivity() == want
	})
	return status
}

func TestLaptopTakesOverAndHandsBack(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	type step struct {
		what  string
		token int64
	}
	steps, last := make(chan step, 8), int64(0)
	lead := func(m running, name string) <-chan error {
		return async(func() error {
			return m.WhileActive(ctx, func(ctx context.Context, token int64) error {
				steps <- step{name + " starts", token}
				<-ctx.Done()
				steps <- step{name + " stops", token + 1}
				return ctx.Err()
			})
		})
	}
	expect := func(what string) {
		t.Helper()
		got := receive(t, steps)
		if got.what != what || got.token < last {
			t.Fatalf("got %+v after token %d, want %q", got, last, what)
		}
		last = got.token
	}

	production := peer(t, client, "production", 0)
	lead(production, "production")
	expect("production starts")
	laptop := peer(t, client, "laptop", 666)
	left := lead(laptop, "laptop")
	expect("production stops")
	expect("laptop starts")
	if by := awaitActivity(t, production, tenurev1.Member_PAUSED).GetPausedBy(); by != "member laptop" {
		t.Errorf("paused by %q", by)
	}
	_, err := production.Acquire(ctx, object("web"))
	wantError(t, err, agentclient.ErrMemberPaused)

	must(t, laptop.stop())
	wantError(t, receive(t, left), agentclient.ErrStopped)
	expect("laptop stops")
	expect("production starts")
	acquire(t, production, "web")
}

func TestPauseIsConfirmedOnlyOnceAllWorkHasReturned(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a, bystander := peer(t, client, "pod-1", 0), join(t, client, "b")
	freeze := func(work context.Context) {
		_, err := client.Freeze(ctx, "a", agentclient.Freeze{Duration: time.Hour, Message: "upgrade"})
		must(t, err)
		wantError(t, awaitEnd(work, t), agentclient.ErrMemberPaused)
		roundTrip(t, bystander)
		for member, err := range client.ListMembers(ctx, agentclient.MemberFilter{Agent: "a"}) {
			must(t, err)
			if member.GetActivity() != tenurev1.Member_PAUSING {
				t.Fatalf("the member is %s while its work runs", member.GetActivity())
			}
		}
	}
	for _, work := range []func(){
		func() {
			claim := acquire(t, a, "web")
			freeze(claim.Context())
			must(t, claim.Release(ctx))
		},
		func() {
			must(t, a.Do(ctx, object("web"), func(ctx context.Context, _ *agentclient.Claim) error {
				freeze(ctx)
				return nil
			}))
		},
		func() {
			once, stop := context.WithCancel(ctx)
			defer stop()
			wantError(t, a.WhileActive(once, func(ctx context.Context, _ int64) error {
				freeze(ctx)
				stop()
				return nil
			}), context.Canceled)
		},
	} {
		work()
		if got := awaitActivity(t, a, tenurev1.Member_PAUSED); got.GetPausedBy() != "freeze: upgrade" || !got.GetPauseEndTime().AsTime().After(time.Now()) {
			t.Errorf("the status is %v", got)
		}
		_, err := client.Resume(ctx, "a")
		must(t, err)
		awaitActivity(t, a, tenurev1.Member_ACTIVE)
	}
}

func TestGrantFromBeforeAPauseIsNotHandedOut(t *testing.T) {
	t.Parallel()
	answered, deliver := make(chan struct{}, 8), make(chan struct{})
	server := servertest.Start(t)
	watches := servertest.NewProxy(t, server.GRPCAddr())
	watches.Drop() // so that only heartbeats tell of the pause
	ctx, client := bounded(t), connect(t, server.GRPCAddr(), watchThrough(t, watches), intercept("BatchAcquire", func(ctx context.Context, _ any, send func(context.Context) error) error {
		err := send(ctx)
		answered <- struct{}{}
		select {
		case <-deliver:
		case <-ctx.Done():
		}
		return err
	}))
	a := start(t, client, agentclient.MemberConfig{Agent: "a", TTL: 8 * time.Second})
	var claim *agentclient.Claim
	result := async(func() (err error) {
		claim, err = a.Acquire(ctx, object("web"))
		return err
	})
	receive(t, answered)
	_, err := client.Freeze(ctx, "a", agentclient.Freeze{Duration: time.Hour})
	must(t, err)
	eventually(t, "the hold has ended", func() bool { return stored(t, client, "web").GetState() == tenurev1.Claim_FREE })
	_, err = client.Resume(ctx, "a")
	must(t, err)
	awaitActivity(t, a, tenurev1.Member_ACTIVE)
	close(deliver)
	must(t, receive(t, result))
	if claim.Token() != stored(t, client, "web").GetToken() {
		t.Errorf("got token %d, which the server does not have", claim.Token())
	}
}

func TestEvictedMemberStopsAndRegistersAgain(t *testing.T) {
	t.Parallel()
	client := connect(t, servertest.Start(t).GRPCAddr())
	a := start(t, client, agentclient.MemberConfig{Agent: "a", TTL: time.Hour})
	claim, uid := acquire(t, a, "web"), uidOf(t, a)
	must(t, client.Evict(bounded(t), uid))
	wantError(t, awaitEnd(claim.Context(), t), agentclient.ErrLeaseEnded)
	must(t, claim.Release(bounded(t)))
	if uidOf(t, a) == uid {
		t.Error("the member kept its uid")
	}
}

func TestAnotherModeIsRefused(t *testing.T) {
	t.Parallel()
	client := connect(t, servertest.Start(t).GRPCAddr())
	peer(t, client, "pod-1", 0)
	wantError(t, start(t, client, agentclient.MemberConfig{Agent: "a", Mode: tenurev1.Agent_SHARDED}).wait(), agentclient.ErrModeMismatch)
}
