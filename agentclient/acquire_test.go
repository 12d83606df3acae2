package agentclient_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

func textConfig(text string) *structpb.Struct {
	return &structpb.Struct{Fields: map[string]*structpb.Value{"text": structpb.NewStringValue(text)}}
}

func TestRivalIsRefusedByNameUntilRelease(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a, b := join(t, client, "a"), join(t, client, "b")
	first := acquire(t, a, "web")
	if again, _ := a.Acquire(ctx, agentclient.Object{Cluster: "default", Group: "core", Kind: "configmap", Namespace: "prod", Name: "web"}); again != first {
		t.Error("another spelling of the object gave another Claim")
	}
	for _, options := range [][]agentclient.AcquireOption{nil, {agentclient.Wait(50 * time.Millisecond)}} {
		_, err := b.Acquire(ctx, object("web"), options...)
		wantError(t, err, agentclient.ErrClaimHeld)
		if held, ok := errors.AsType[*agentclient.HeldError](err); !ok || held.Agent != "a" || held.MemberName != "pod-1" || held.Object != object("web") {
			t.Fatalf("the refusal is %#v", err)
		}
	}

	granted := async(func() error {
		_, err := b.Acquire(ctx, object("web"), agentclient.Wait(time.Hour))
		return err
	})
	must(t, first.Release(ctx))
	wantError(t, context.Cause(first.Context()), agentclient.ErrReleased)
	must(t, receive(t, granted))
	must(t, first.Release(ctx))
	second := acquire(t, b, "web")
	if valid, err := client.Check(ctx, object("web"), second.Token()); !valid || second.Token() <= first.Token() {
		t.Errorf("token %d after %d: valid = %t, %v", second.Token(), first.Token(), valid, err)
	}
}

func TestTerms(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a := join(t, client, "a")
	claim := acquire(t, a, "web", agentclient.Sticky(), agentclient.Priority(3), agentclient.WithConfig(textConfig("one")))
	if got := stored(t, client, "web"); !got.GetSticky() || got.GetPriority() != 3 || claim.Config().AsMap()["text"] != "one" {
		t.Fatalf("stored %v, with config %v", got, claim.Config())
	}
	must(t, claim.Update(ctx, agentclient.Update{Config: textConfig("two"), Priority: new(int32(0))}))
	if got := stored(t, client, "web"); !got.GetSticky() || got.GetPriority() != 0 || claim.Config().AsMap()["text"] != "two" {
		t.Fatalf("stored %v, with config %v", got, claim.Config())
	}
	if acquire(t, a, "web", agentclient.Source("eu/web")) != claim {
		t.Error("naming a source gave another Claim")
	}
	_, err := a.Acquire(ctx, object("web"), agentclient.Source("us/web"))
	wantError(t, err, agentclient.ErrSourceConflict)

	must(t, claim.Release(ctx))
	wantError(t, claim.Disown(ctx), agentclient.ErrReleased)
	wantError(t, claim.Update(ctx, agentclient.Update{Priority: new(int32(1))}), agentclient.ErrReleased)
	wantState(t, client, "web", tenurev1.Claim_RESERVED)
	must(t, acquire(t, a, "web").Disown(ctx))
	wantState(t, client, "web", tenurev1.Claim_FREE)
}

func TestBatchesOfAnySize(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a := join(t, client, "a")
	// Too many items for one request, then too many bytes, then one object twice.
	all := append(requests("small", 1100), requests("large", 80, agentclient.WithConfig(textConfig(strings.Repeat("x", 60<<10))))...)
	all = append(all, requests("large", 80)[79])
	var claims []*agentclient.Claim
	for i, result := range a.BatchAcquire(ctx, all) {
		must(t, result.Err)
		claims = append(claims, result.Claim)
		if result.Claim.Object() != all[i].Object {
			t.Fatalf("result %d is for %s", i, result.Claim.Object())
		}
	}
	count := func() (n int) {
		for _, err := range client.ListClaims(ctx, agentclient.ClaimFilter{Agent: "a"}) {
			must(t, err)
			n++
		}
		return n
	}
	if n := count(); n != 1180 {
		t.Errorf("listed %d claims, want 1180", n)
	}
	must(t, a.BatchRelease(ctx, claims))
	if n := count(); n != 0 {
		t.Errorf("listed %d claims after their release", n)
	}
}

func TestBadItemsFailAlone(t *testing.T) {
	t.Parallel()
	a := join(t, connect(t, servertest.Start(t).GRPCAddr()), "a")
	deep := textConfig("")
	for range 5000 {
		deep = &structpb.Struct{Fields: map[string]*structpb.Value{"in": structpb.NewStructValue(deep)}}
	}
	cases := []struct {
		name   string
		option agentclient.AcquireOption
		want   error
	}{
		{"good", agentclient.Sticky(), nil},
		{"not-utf8-\xff", agentclient.Sticky(), agentclient.ErrInvalidArgument},
		{"source", agentclient.Source("\xff"), agentclient.ErrInvalidArgument},
		{"config", agentclient.WithConfig(textConfig("\xff")), agentclient.ErrInvalidArgument},
		{"large", agentclient.WithConfig(textConfig(strings.Repeat("x", 65<<10))), agentclient.ErrLimitExceeded},
		{"huge", agentclient.WithConfig(textConfig(strings.Repeat("x", 5<<20))), agentclient.ErrLimitExceeded},
		{"deep", agentclient.WithConfig(deep), agentclient.ErrLimitExceeded},
		{"wait", agentclient.Wait(time.Second), agentclient.ErrInvalidArgument},
		{"also-good", agentclient.Sticky(), nil},
	}
	var all []agentclient.Request
	for _, c := range cases {
		all = append(all, agentclient.Request{Object: object(c.name), Options: []agentclient.AcquireOption{c.option}})
	}
	for i, result := range a.BatchAcquire(bounded(t), all) {
		if !errors.Is(result.Err, cases[i].want) {
			t.Errorf("%q: got %v, want %v", cases[i].name, result.Err, cases[i].want)
		}
	}
}

func TestAtomicBatchGrantsAllOrNone(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a, blocker := join(t, client, "a"), acquire(t, join(t, client, "b"), "o1")
	_, err := a.AcquireAtomic(ctx, requests("o", 3))
	if held, ok := errors.AsType[*agentclient.HeldError](err); !ok || held.Object != object("o1") {
		t.Fatalf("got %v, want o1 to be in the way", err)
	}
	wantState(t, client, "o0", tenurev1.Claim_FREE)
	_, err = a.AcquireAtomic(ctx, requests("many", 101))
	wantError(t, err, agentclient.ErrLimitExceeded)

	must(t, blocker.Release(ctx))
	claims, err := a.AcquireAtomic(ctx, requests("o", 3))
	must(t, err)
	if len(claims) != 3 || claims[2].Token() != stored(t, client, "o2").GetToken() {
		t.Errorf("got claims %v", claims)
	}
}

func TestConcurrentAcquiresShareBatchesButNotCancellation(t *testing.T) {
	t.Parallel()
	var batches, entered atomic.Int64
	gate := make(chan struct{})
	client := connect(t, servertest.Start(t).GRPCAddr(), intercept("BatchAcquire", func(ctx context.Context, _ any, send func(context.Context) error) error {
		batches.Add(1)
		<-gate
		return send(ctx)
	}))
	ctx, a := bounded(t), join(t, client, "a")
	_, err := a.WaitRegistered(ctx)
	must(t, err)
	cancellable, giveUp := context.WithCancel(ctx)
	var waiting, cancelled sync.WaitGroup
	for i, request := range requests("o", 200) {
		group, ctx, want := &waiting, ctx, error(nil)
		if i%2 == 0 {
			group, ctx, want = &cancelled, cancellable, context.Canceled
		}
		group.Go(func() {
			entered.Add(1)
			if _, err := a.Acquire(ctx, request.Object); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", request.Object, err, want)
			}
		})
	}
	eventually(t, "all have called", func() bool { return entered.Load() == 200 })
	giveUp()
	cancelled.Wait()
	close(gate)
	waiting.Wait()
	if n := batches.Load(); n > 20 {
		t.Errorf("100 waiting calls left in %d batches", n)
	}
}

func BenchmarkAcquire(b *testing.B) {
	a := join(b, connect(b, servertest.Start(b).GRPCAddr()), "a")
	all := requests("o", b.N)
	var next atomic.Int64
	b.SetParallelism(128)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := a.Acquire(b.Context(), all[next.Add(1)-1].Object); err != nil {
				b.Error(err)
			}
		}
	})
}
