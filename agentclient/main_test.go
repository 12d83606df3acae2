package agentclient_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// waitLimit bounds every wait, so that a fault fails its test instead of hanging it.
const waitLimit = 40 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	t.Cleanup(cancel)
	return ctx
}

func object(name string) agentclient.Object {
	return agentclient.Object{Kind: "ConfigMap", Namespace: "prod", Name: name}
}

func requests(prefix string, n int, options ...agentclient.AcquireOption) []agentclient.Request {
	all := make([]agentclient.Request, n)
	for i := range all {
		all[i] = agentclient.Request{Object: object(fmt.Sprint(prefix, i)), Options: options}
	}
	return all
}

func connect(t testing.TB, endpoint string, options ...grpc.DialOption) *agentclient.Client {
	t.Helper()
	return connectAll(t, []string{endpoint}, options...)
}

func connectAll(t testing.TB, endpoints []string, options ...grpc.DialOption) *agentclient.Client {
	t.Helper()
	client, err := agentclient.New(agentclient.Config{Endpoints: endpoints, DialOptions: options})
	must(t, err)
	t.Cleanup(func() { must(t, client.Close()) })
	return client
}

// running is a started member.
type running struct {
	*agentclient.Member
	cancel context.CancelFunc
	wait   func() error // for Start's result
}

func (r running) stop() error {
	r.cancel()
	return r.wait()
}

func start(t testing.TB, client *agentclient.Client, config agentclient.MemberConfig) running {
	t.Helper()
	member, err := client.NewMember(config)
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- member.Start(ctx) }()
	r := running{Member: member, cancel: cancel, wait: sync.OnceValue(func() error { return <-result })}
	t.Cleanup(func() { _ = r.stop() })
	return r
}

// join starts a member whose lease outlasts the test, so that it cannot hide a leaked claim.
func join(t testing.TB, client *agentclient.Client, agent string) running {
	t.Helper()
	return start(t, client, agentclient.MemberConfig{Agent: agent, Name: "pod-1", TTL: 10 * time.Minute})
}

func acquire(t testing.TB, m running, name string, options ...agentclient.AcquireOption) *agentclient.Claim {
	t.Helper()
	claim, err := m.Acquire(bounded(t), object(name), options...)
	must(t, err)
	return claim
}

func stored(t testing.TB, client *agentclient.Client, name string) *tenurev1.Claim {
	t.Helper()
	claim, err := client.GetClaim(bounded(t), object(name))
	must(t, err)
	return claim
}

func wantState(t testing.TB, client *agentclient.Client, name string, want tenurev1.Claim_State) {
	t.Helper()
	if got := stored(t, client, name).GetState(); got != want {
		t.Fatalf("%s is %s, want %s", name, got, want)
	}
}

func awaitReason(t testing.TB, client *agentclient.Client, name string, want tenurev1.Claim_Reason) {
	t.Helper()
	eventually(t, name+" is "+want.String(), func() bool { return stored(t, client, name).GetReason() == want })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	ctx, tick := bounded(t), time.Tick(5*time.Millisecond)
	for !holds() {
		select {
		case <-tick:
		case <-ctx.Done():
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-bounded(t).Done():
		t.Fatal("gave up waiting on a channel")
	}
	return value
}

func async(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// intercept puts around every call of one method, which send then makes on the real server.
func intercept(method string, around func(ctx context.Context, request any, send func(context.Context) error) error) grpc.DialOption {
	return grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, name string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			send := func(ctx context.Context) error { return invoke(ctx, name, request, reply, conn, options...) }
			if !strings.HasSuffix(name, "/"+method) {
				return send(ctx)
			}
			return around(ctx, request, send)
		})
}

func uidOf(t testing.TB, m running) string {
	t.Helper()
	uid, err := m.WaitRegistered(bounded(t))
	must(t, err)
	return uid
}

func revoke(t testing.TB, client *agentclient.Client, name string) {
	t.Helper()
	_, err := client.Revoke(bounded(t), object(name), stored(t, client, name).GetEtag())
	must(t, err)
}

// holds passes on a member's gains and losses until the test ends.
func holds(t testing.TB, m running) <-chan agentclient.HoldEvent {
	t.Helper()
	events := make(chan agentclient.HoldEvent)
	go func() {
		for event, err := range m.WatchHolds(t.Context()) {
			if err != nil {
				return
			}
			select {
			case events <- event:
			case <-t.Context().Done():
			}
		}
	}()
	return events
}

// awaitEnd returns the cause of a context once it has ended.
func awaitEnd(ctx context.Context, t testing.TB) error {
	t.Helper()
	receive(t, ctx.Done())
	return context.Cause(ctx)
}
