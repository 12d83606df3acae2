package agentclient_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

// unheard is a member whose lease lives on while it misses its deadline, as in an outage of etcd.
type unheard struct {
	running
	direct *agentclient.Client
	uid    string

	deaf  atomic.Bool // its heartbeats arrive, and get no reply
	blind atomic.Bool // it can open no watch of claims
}

func startUnheard(t *testing.T, options ...grpc.DialOption) *unheard {
	t.Helper()
	return startUnheardAs(t, agentclient.MemberConfig{Agent: "a", Name: "pod-1", TTL: 4 * time.Second}, options...)
}

func startUnheardAs(t *testing.T, config agentclient.MemberConfig, options ...grpc.DialOption) *unheard {
	t.Helper()
	addr := servertest.Start(t).GRPCAddr()
	u := &unheard{direct: connect(t, addr)}
	options = append(options, intercept("Heartbeat", func(ctx context.Context, _ any, send func(context.Context) error) error {
		if err := send(ctx); !u.deaf.Load() {
			return err
		}
		return errLost
	}), grpc.WithChainStreamInterceptor(func(
		ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		if u.blind.Load() && strings.HasSuffix(method, "/WatchClaims") {
			return nil, api.Errorf(api.ReasonRateLimited, "refused by the test")
		}
		return open(ctx, desc, conn, method, options...)
	}))
	u.running = start(t, connect(t, addr, options...), config)
	u.uid = uidOf(t, u.running)
	return u
}

// missDeadline returns once work has ended for want of replies, which go on being lost.
func (u *unheard) missDeadline(work context.Context, t *testing.T) {
	t.Helper()
	u.deaf.Store(true)
	wantError(t, awaitEnd(work, t), agentclient.ErrLeaseEnded)
}

// do returns the claim under which a Do call runs.
func do(t *testing.T, m running, name string) (held *agentclient.Claim) {
	t.Helper()
	must(t, m.Do(bounded(t), object(name), func(work context.Context, claim *agentclient.Claim) error {
		held = claim
		return work.Err()
	}))
	return held
}

func TestMemberResumes(t *testing.T) {
	t.Parallel()
	var releasesLost atomic.Bool
	a := startUnheard(t, intercept("BatchRelease", func(ctx context.Context, _ any, send func(context.Context) error) error {
		if releasesLost.Load() {
			return errLost
		}
		return send(ctx)
	}))
	ctx := bounded(t)
	kept, released, revoked := do(t, a.running, "kept"), do(t, a.running, "released"), do(t, a.running, "revoked")
	acquire(t, a.running, "acquired")
	releasesLost.Store(true)
	releasing := async(func() error { return released.Release(ctx) })
	a.missDeadline(kept.Context(), t)
	must(t, receive(t, releasing))
	revoke(t, a.direct, "revoked")
	rival := acquire(t, join(t, a.direct, "b"), "revoked", agentclient.Wait(waitLimit))
	releasesLost.Store(false)
	a.deaf.Store(false)

	resumed := do(t, a.running, "kept")
	if uid := uidOf(t, a.running); uid != a.uid || resumed.Token() != kept.Token() {
		t.Fatalf("went on as %s with token %d, after %s with %d", uid, resumed.Token(), a.uid, kept.Token())
	}
	wantError(t, context.Cause(kept.Context()), agentclient.ErrLeaseEnded)
	if _, err := a.Acquire(ctx, object("revoked")); err == nil {
		t.Errorf("token %d was resumed after the rival got %d", revoked.Token(), rival.Token())
	}
	if again := do(t, a.running, "released"); again.Token() <= released.Token() {
		t.Errorf("got token %d after releasing %d", again.Token(), released.Token())
	}
	awaitReason(t, a.direct, "acquired", tenurev1.Claim_RELEASED)

	if err := kept.Disown(ctx); err == nil || resumed.Context().Err() != nil {
		t.Errorf("disowning the ended claim gave %v, and left the resumed one with %v", err, resumed.Context().Err())
	}
	must(t, kept.Release(ctx))
	wantError(t, awaitEnd(resumed.Context(), t), agentclient.ErrReleased)
	awaitReason(t, a.direct, "kept", tenurev1.Claim_RELEASED)
}

func TestResumedMemberCancelsItsPreemption(t *testing.T) {
	t.Parallel()
	var cancellationsLost atomic.Bool
	cancellationsLost.Store(true)
	a := startUnheard(t, intercept("CancelPreemption", func(ctx context.Context, _ any, send func(context.Context) error) error {
		if cancellationsLost.Load() {
			return errLost
		}
		return send(ctx)
	}))
	work := do(t, a.running, "own").Context()
	acquire(t, join(t, a.direct, "b"), "web")
	result := async(func() error {
		_, err := a.Acquire(bounded(t), object("web"), agentclient.Preempt(), agentclient.Priority(1), agentclient.Wait(time.Second))
		return err
	})
	wantError(t, receive(t, result), agentclient.ErrClaimDraining)
	a.missDeadline(work, t)
	if successor := stored(t, a.direct, "web").GetSuccessor(); successor.GetMemberUid() != a.uid {
		t.Fatalf("the successor is %v, want the member", successor)
	}
	cancellationsLost.Store(false)
	a.deaf.Store(false)
	eventually(t, "the request is cancelled", func() bool { return stored(t, a.direct, "web").GetSuccessor().GetMemberUid() == "" })
	if uidOf(t, a.running) != a.uid {
		t.Error("the member registered again")
	}
}

func TestExternalMemberResumesWithNoSnapshot(t *testing.T) {
	t.Parallel()
	a := startUnheardAs(t, agentclient.MemberConfig{Agent: "a", TTL: 4 * time.Second, External: true})
	a.deaf.Store(true)
	eventually(t, "the deadline has passed", func() bool {
		brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := a.WaitRegistered(brief)
		return err != nil
	})
	a.deaf.Store(false)
	if uidOf(t, a.running) != a.uid {
		t.Error("the member registered again")
	}
}

func TestMemberResumesOnlyAfterWorkHasStopped(t *testing.T) {
	t.Parallel()
	var beats atomic.Int64
	a := startUnheard(t, countSuccesses("Heartbeat", &beats))
	ctx := bounded(t)
	events := holds(t, a.running)
	must(t, a.Do(ctx, object("web"), func(work context.Context, _ *agentclient.Claim) error {
		receive(t, events)
		a.missDeadline(work, t)
		a.deaf.Store(false)
		goal := beats.Load() + 2
		eventually(t, "heartbeats go on", func() bool { return beats.Load() >= goal })
		brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		_, err := a.WaitRegistered(brief)
		wantError(t, err, context.DeadlineExceeded)
		return nil
	}))
	lost, gained := receive(t, events), receive(t, events)
	if lost.Type != agentclient.Lost || gained.Type != agentclient.Gained || lost.Token != gained.Token {
		t.Errorf("WatchHolds told of %v and %v", lost, gained)
	}
}

func TestMemberThatCannotResumeLetsGo(t *testing.T) {
	t.Parallel()
	awaitRival := func(t *testing.T, a *unheard) {
		t.Helper()
		a.deaf.Store(false)
		acquire(t, join(t, a.direct, "b"), "web", agentclient.Wait(waitLimit))
	}
	for name, obstacle := range map[string]func(*testing.T, *unheard){
		"its work does not return": func(t *testing.T, a *unheard) {
			t.Helper()
			must(t, a.Do(bounded(t), object("web"), func(work context.Context, _ *agentclient.Claim) error {
				a.missDeadline(work, t)
				awaitRival(t, a)
				return nil
			}))
		},
		"it gets no snapshot": func(t *testing.T, a *unheard) {
			t.Helper()
			a.missDeadline(do(t, a.running, "web").Context(), t)
			a.blind.Store(true)
			awaitRival(t, a)
		},
		"it was evicted": func(t *testing.T, a *unheard) {
			t.Helper()
			a.missDeadline(do(t, a.running, "web").Context(), t)
			must(t, a.direct.Evict(bounded(t), a.uid))
			awaitRival(t, a)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := startUnheard(t)
			obstacle(t, a)
			if uidOf(t, a.running) == a.uid {
				t.Error("the member kept its uid")
			}
		})
	}
}

func TestWhileActiveGetsAGreaterTokenAfterAMissedDeadline(t *testing.T) {
	t.Parallel()
	a := startUnheard(t)
	var tokens []int64
	must(t, a.WhileActive(bounded(t), func(work context.Context, token int64) error {
		tokens = append(tokens, token)
		if len(tokens) == 1 {
			a.missDeadline(work, t)
			a.deaf.Store(false)
		}
		return nil
	}))
	if len(tokens) != 2 || tokens[1] <= tokens[0] {
		t.Errorf("the tokens were %v", tokens)
	}
}
