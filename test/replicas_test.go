package test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func (r *replica) ready() bool {
	reply, err := http.Get("http://" + r.http + "/readyz")
	must(r.t, err)
	defer reply.Body.Close()
	http.DefaultClient.CloseIdleConnections()
	return reply.StatusCode == http.StatusOK
}

func TestNoSingleFaultCostsAClaim(t *testing.T) {
	t.Parallel()
	const ttl = 10 * time.Second
	etcd := startCluster(t)
	replicas := []*replica{etcd.addReplica(), etcd.addReplica()}
	client, err := agentclient.New(agentclient.Config{Endpoints: []string{replicas[0].grpc, replicas[1].grpc}})
	must(t, err)
	defer client.Close()
	member, err := client.NewMember(agentclient.MemberConfig{Agent: "a", Name: "pod", TTL: ttl})
	must(t, err)
	ctx, stop := context.WithTimeout(t.Context(), 5*waitLimit)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = member.Start(ctx) }) // The claim's context tells what went wrong.
	claim, err := member.Acquire(ctx, api.Object{Kind: "Job", Name: "kept"})
	must(t, err)

	survives := func(fault string) {
		t.Helper()
		_, err := member.Acquire(ctx, api.Object{Kind: "Job", Name: fault})
		if lost := context.Cause(claim.Context()); err != nil || lost != nil {
			t.Fatalf("after %s, an acquire gave %v and the claim's context %v", fault, err, lost)
		}
	}
	// outlasts shows that heartbeats get through, since the fault lasts for longer than a lease.
	outlasts := func(fault string) {
		t.Helper()
		select {
		case <-claim.Context().Done():
		case <-time.After(ttl):
		}
		survives(fault)
	}

	for _, r := range replicas {
		r.restart()
		survives("the restart of " + r.grpc)
	}
	leader := etcd.leader()
	etcd.stop(leader)
	outlasts("the loss of etcd's leader")
	etcd.start(leader)
	etcd.leader()
	for _, r := range replicas {
		r.links[etcd.leader()].Drop()
	}
	outlasts("one etcd member falling silent")
	for _, link := range replicas[0].links {
		link.Drop()
	}
	outlasts("a replica being cut off")
	if replicas[0].ready() || !replicas[1].ready() {
		t.Error("the replica that is cut off must say that it is not ready, and the other that it is")
	}
	if valid, err := client.Check(ctx, claim.Object(), claim.Token()); !valid || err != nil {
		t.Errorf("the token is valid=%t (%v)", valid, err)
	}
}

func TestWithoutAQuorumNothingIsAnswered(t *testing.T) {
	t.Parallel()
	etcd := startCluster(t)
	r := etcd.addReplica()
	c := dialGRPC(t, r)
	uid := c.registerFor("a", time.Hour)
	claim := c.acquire(uid, "web")
	etcd.stop(0)
	etcd.stop(1)

	// A call that the server does not fail in time gets the deadline's error, and not this reason.
	ctx, cancel := context.WithTimeout(c.ctx, 10*time.Second)
	defer cancel()
	var calls sync.WaitGroup
	for name, call := range map[string]func() error{
		"get":       func() error { return errOf(c.GetClaim(ctx, &tenurev1.GetClaimRequest{Object: object("web")})) },
		"list":      func() error { return errOf(c.ListClaims(ctx, &tenurev1.ListClaimsRequest{})) },
		"heartbeat": func() error { return errOf(c.Heartbeat(ctx, &tenurev1.HeartbeatRequest{MemberUid: uid})) },
		"a repeat": func() error {
			return errOf(c.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: uid, Object: object("web")}))
		},
		"acquire": func() error {
			return errOf(c.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: uid, Object: object("db")}))
		},
	} {
		calls.Go(func() {
			if err := call(); api.ReasonOf(err) != api.ReasonStoreUnavailable {
				t.Errorf("%s gave %v, want STORE_UNAVAILABLE", name, err)
			}
		})
	}
	calls.Wait()
	eventually(t, "it is not ready", func() bool { return !r.ready() })
	etcd.start(0)
	eventually(t, "it is ready again", r.ready)
	if c.get("web").GetToken() != claim.GetToken() {
		t.Error("the claim did not outlive the outage")
	}
	if strings.Contains(r.log.String(), "s3cret") {
		t.Error("the password is in the log")
	}
}

// etcd's client logs in for every stream that it opens, and a login is a password hash and a write to Raft's log.
func TestHeartbeatsDoNotLogInToEtcd(t *testing.T) {
	t.Parallel()
	const beats = 100
	etcd := startCluster(t)
	c := dialGRPC(t, etcd.addReplica())
	beat := &tenurev1.HeartbeatRequest{MemberUid: c.registerFor("a", time.Hour)}
	logLength := func() uint64 {
		status, err := etcd.admin.Status(c.ctx, etcd.addrs[etcd.leader()])
		must(t, err)
		return status.RaftIndex
	}
	before := logLength()
	for range beats {
		must(t, errOf(c.Heartbeat(c.ctx, beat)))
	}
	// The server's own election may write meanwhile.
	if grown := logLength() - before; grown > beats/4 {
		t.Errorf("%d heartbeats added %d entries to Raft's log", beats, grown)
	}

	// Setting a password ends the user's logins.
	must(t, errOf(etcd.admin.UserChangePassword(c.ctx, "tenure", "s3cret")))
	must(t, errOf(c.Heartbeat(c.ctx, beat)))
}
