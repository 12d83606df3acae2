package agentclient_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

func TestDoRunsOneCallAtATimeOnAValidToken(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a := join(t, client, "a")
	var inside atomic.Int64
	work := func(_ context.Context, claim *agentclient.Claim) error {
		defer inside.Add(-1)
		if inside.Add(1) != 1 {
			return errors.New("two calls overlap")
		}
		if valid, err := client.Check(ctx, claim.Object(), claim.Token()); !valid {
			return errors.Join(errors.New("the token was given up under a running call"), err)
		}
		return nil
	}
	var callers sync.WaitGroup
	for i := range 8 {
		callers.Go(func() {
			for range 25 {
				claim, err := a.Acquire(ctx, object("web"))
				if err == nil && i%2 == 0 {
					err = claim.Release(ctx)
				}
				if err := errors.Join(err, a.Do(ctx, object("web"), work)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
}

func TestAClaimsDoNeverAcquiresAgain(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	claim, err := join(t, client, "a").Acquire(ctx, object("web"))
	must(t, err)
	release := func(context.Context, *agentclient.Claim) error { return claim.Release(ctx) }
	for _, want := range []bool{true, false} {
		if called, err := claim.Do(ctx, release); called != want || err != nil {
			t.Errorf("got %t and %v, want %t", called, err, want)
		}
		wantState(t, client, "web", tenurev1.Claim_FREE)
	}
}

func TestDoKeepsTheHoldUnlessReleased(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a, failure := join(t, client, "a"), errors.New("work failed")
	wantError(t, a.Do(ctx, object("web"), func(context.Context, *agentclient.Claim) error { return failure }), failure)
	func() {
		defer func() { _ = recover() }()
		_ = a.Do(ctx, object("web"), func(context.Context, *agentclient.Claim) error { panic(failure) })
	}()
	wantState(t, client, "web", tenurev1.Claim_HELD)

	must(t, a.Do(ctx, object("web"), func(work context.Context, claim *agentclient.Claim) error {
		must(t, claim.Release(ctx))
		wantError(t, context.Cause(work), agentclient.ErrReleased)
		wantState(t, client, "web", tenurev1.Claim_HELD)
		return nil
	}))
	wantState(t, client, "web", tenurev1.Claim_FREE)
}

func TestAClaimsContextOutlastsTheCallThatAskedForIt(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a := join(t, client, "a")
	var claim *agentclient.Claim
	var kept context.Context
	must(t, a.Do(ctx, object("web"), func(_ context.Context, c *agentclient.Claim) error { claim = c; return nil }))
	must(t, a.Do(ctx, object("web"), func(context.Context, *agentclient.Claim) error { kept = claim.Context(); return nil }))
	if kept.Err() != nil || claim.Err() != nil || !a.Registered() {
		t.Fatalf("after the calls, the context has %v and the claim %v", kept.Err(), claim.Err())
	}
	revoke(t, client, "web")
	wantError(t, awaitEnd(kept, t), agentclient.ErrDrained)
	wantError(t, claim.Err(), agentclient.ErrDrained)
}
