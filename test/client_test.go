package test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/test/internal/restconn"
)

// waitLimit bounds every wait. Only a failing test uses it up.
const waitLimit = time.Minute

// endpoint is a running server, in this process or another.
type endpoint interface {
	GRPCAddr() string
	HTTPAddr() string
}

// client calls a server through one transport. Its lower-case methods fail the test on an error.
type client struct {
	tenurev1.AgentServiceClient
	tenurev1.ClaimServiceClient
	tenurev1.MemberServiceClient
	tenurev1.ObjectServiceClient
	tenurev1.PolicyServiceClient

	t    *testing.T
	ctx  context.Context
	conn grpc.ClientConnInterface
}

type dialer func(*testing.T, endpoint) *client

func newClient(t *testing.T, conn grpc.ClientConnInterface) *client {
	ctx, cancel := context.WithTimeout(t.Context(), 2*waitLimit)
	t.Cleanup(cancel)
	return &client{
		AgentServiceClient:  tenurev1.NewAgentServiceClient(conn),
		ClaimServiceClient:  tenurev1.NewClaimServiceClient(conn),
		MemberServiceClient: tenurev1.NewMemberServiceClient(conn),
		ObjectServiceClient: tenurev1.NewObjectServiceClient(conn),
		PolicyServiceClient: tenurev1.NewPolicyServiceClient(conn),
		t:                   t, ctx: ctx, conn: conn,
	}
}

func dialGRPC(t *testing.T, server endpoint) *client {
	t.Helper()
	const redial = 50 * time.Millisecond
	conn, err := grpc.NewClient(server.GRPCAddr(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: redial, MaxDelay: redial}, MinConnectTimeout: waitLimit}),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		// A fixed window, so that a stream which nobody reads soon pushes back.
		grpc.WithStaticStreamWindowSize(64<<10),
	)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return newClient(t, conn)
}

func dialREST(t *testing.T, server endpoint) *client {
	t.Helper()
	conn, err := restconn.New(server.HTTPAddr(), "../api/tenure/v1/http.yaml")
	must(t, err)
	return newClient(t, conn)
}

// overBoth runs a test through gRPC and through REST, each on a server of its own.
func overBoth(t *testing.T, test func(t *testing.T, server *servertest.Server, dial dialer)) {
	for name, dial := range map[string]dialer{"grpc": dialGRPC, "rest": dialREST} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, servertest.Start(t), dial)
		})
	}
}

// register returns the uid of a new member that outlives the test without a heartbeat.
func (c *client) register(agent string) string {
	c.t.Helper()
	return c.registerFor(agent, api.MaxTTL)
}

func (c *client) registerFor(agent string, ttl time.Duration) string {
	c.t.Helper()
	reply, err := c.Register(c.ctx, &tenurev1.RegisterRequest{Agent: agent, Ttl: durationpb.New(ttl)})
	must(c.t, err)
	return reply.GetMember().GetUid()
}

// keepAlive sends heartbeats until stop is called or the test ends. It ignores
// their errors: a lease that is lost shows in the claims.
func (c *client) keepAlive(uid string) (stop func()) {
	ctx, cancel := context.WithCancel(c.ctx)
	var done sync.WaitGroup
	done.Go(func() {
		for tick := time.Tick(300 * time.Millisecond); ; {
			select {
			case <-tick:
				_, _ = c.Heartbeat(ctx, &tenurev1.HeartbeatRequest{MemberUid: uid})
			case <-ctx.Done():
				return
			}
		}
	})
	stop = func() { cancel(); done.Wait() }
	c.t.Cleanup(stop)
	return stop
}

func (c *client) heartbeat(uid string) *tenurev1.HeartbeatResponse {
	c.t.Helper()
	reply, err := c.Heartbeat(c.ctx, &tenurev1.HeartbeatRequest{MemberUid: uid})
	must(c.t, err)
	return reply
}

// confirm says that a PAUSING member has stopped.
func (c *client) confirm(uid string) {
	c.t.Helper()
	must(c.t, errOf(c.Heartbeat(c.ctx, &tenurev1.HeartbeatRequest{MemberUid: uid, StoppedToken: c.heartbeat(uid).GetMember().GetActiveToken()})))
}

func (c *client) apply(agent *tenurev1.Agent) {
	c.t.Helper()
	must(c.t, errOf(c.ApplyAgent(c.ctx, &tenurev1.ApplyAgentRequest{Agent: agent})))
}

// join returns the uid of a new member like those of register, with a name and a priority.
func (c *client) join(agent, name string, priority int32) string {
	c.t.Helper()
	reply, err := c.Register(c.ctx, &tenurev1.RegisterRequest{Agent: agent, Name: name, Priority: priority, Ttl: durationpb.New(api.MaxTTL)})
	must(c.t, err)
	return reply.GetMember().GetUid()
}

func (c *client) deregister(uid string) {
	c.t.Helper()
	_, err := c.Deregister(c.ctx, &tenurev1.DeregisterRequest{MemberUid: uid})
	must(c.t, err)
}

func (c *client) acquire(uid, name string) *tenurev1.Claim {
	c.t.Helper()
	reply, err := c.Acquire(c.ctx, &tenurev1.AcquireRequest{MemberUid: uid, Object: object(name)})
	must(c.t, err)
	return reply.GetClaim()
}

func (c *client) acquireAll(uid string, items []*tenurev1.BatchAcquireRequest_Item) {
	c.t.Helper()
	reply, err := c.BatchAcquire(c.ctx, &tenurev1.BatchAcquireRequest{MemberUid: uid, Items: items})
	must(c.t, err)
	for i := range items {
		if result := reply.GetResults()[i]; result.GetClaim() == nil {
			c.t.Fatalf("item %d was refused: %v", i, result)
		}
	}
}

func (c *client) release(claim *tenurev1.Claim) {
	c.t.Helper()
	reply, err := c.Release(c.ctx, &tenurev1.ReleaseRequest{MemberUid: claim.GetMemberUid(), Object: claim.GetObject(), Token: claim.GetToken()})
	if err != nil || !reply.GetReleased() {
		c.t.Fatalf("release %v = %v, %v", claim.GetObject(), reply, err)
	}
}

func (c *client) get(name string) *tenurev1.Claim {
	c.t.Helper()
	return c.claimOn(object(name))
}

func (c *client) claimOn(object *tenurev1.Object) *tenurev1.Claim {
	c.t.Helper()
	reply, err := c.GetClaim(c.ctx, &tenurev1.GetClaimRequest{Object: object})
	must(c.t, err)
	return reply.GetClaim()
}

func object(name string) *tenurev1.Object {
	return &tenurev1.Object{Kind: "ConfigMap", Name: name}
}

// items asks for n objects, named prefix-0000 and so on.
func items(prefix string, n int, config *structpb.Struct) []*tenurev1.BatchAcquireRequest_Item {
	all := make([]*tenurev1.BatchAcquireRequest_Item, n)
	for i := range all {
		all[i] = &tenurev1.BatchAcquireRequest_Item{Object: object(fmt.Sprintf("%s-%04d", prefix, i)), Config: config}
	}
	return all
}

// configOf returns a config of a little more than size bytes.
func configOf(size int) *structpb.Struct {
	return &structpb.Struct{Fields: map[string]*structpb.Value{"x": structpb.NewStringValue(strings.Repeat("x", size))}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// errOf keeps the error of a call whose reply does not matter.
func errOf[T any](_ T, err error) error { return err }

func wantReason(t *testing.T, err error, want api.Reason) api.Error {
	t.Helper()
	refusal, ok := api.AsError(err)
	if !ok || refusal.Reason != want {
		t.Fatalf("got %v (reason %q), want %s", err, api.ReasonOf(err), want)
	}
	return *refusal
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(waitLimit)
	for tick := time.Tick(50 * time.Millisecond); !holds(); <-tick {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
