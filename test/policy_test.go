package test

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/store/embedded"
)

// policyFor gives every ConfigMap to an agent.
func policyFor(name, agent string) *tenurev1.Policy {
	return &tenurev1.Policy{Name: name, Agent: agent, Selectors: []*tenurev1.Selector{{Kind: "ConfigMap"}}}
}

func (c *client) applyPolicies(policies ...*tenurev1.Policy) error {
	return errOf(c.ApplyPolicies(c.ctx, &tenurev1.ApplyPoliciesRequest{Policies: policies}))
}

func (c *client) policyStatus(name string) *tenurev1.Policy_Status {
	c.t.Helper()
	reply, err := c.GetPolicy(c.ctx, &tenurev1.GetPolicyRequest{Name: name})
	must(c.t, err)
	return reply.GetPolicy().GetStatus()
}

func (c *client) report(objects ...*tenurev1.ReportObjectsRequest_Item) error {
	return errOf(c.ReportObjects(c.ctx, &tenurev1.ReportObjectsRequest{Objects: objects}))
}

// reportMany reports the objects of reportItems, in as many calls as it takes.
func (c *client) reportMany(n int) {
	c.t.Helper()
	for batch := range slices.Chunk(reportItems(n), api.MaxBatchItems) {
		must(c.t, c.report(batch...))
	}
}

// reportItems are n objects, named web-0 and so on.
func reportItems(n int) (all []*tenurev1.ReportObjectsRequest_Item) {
	for i := range n {
		all = append(all, &tenurev1.ReportObjectsRequest_Item{Object: object(fmt.Sprint("web-", i))})
	}
	return all
}

// countKeys counts the keys in one of the store's folders that were written after a revision.
func countKeys(t *testing.T, etcd *embedded.Etcd, folder string, after int64) int {
	t.Helper()
	reply, err := etcd.Client().Get(t.Context(), "/tenure/"+folder, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithMinModRev(after+1))
	must(t, err)
	return len(reply.Kvs)
}

func TestLazyEditRepeatedReportAndRestartWriteNoObject(t *testing.T) {
	const objects = 10_000
	etcd := startEtcd(t)
	first := serve(t, "--etcd-endpoints", etcd.Endpoint())
	c := dialGRPC(t, first)
	policy := policyFor("all", "a")
	policy.Activation, policy.Config = tenurev1.Policy_LAZY, configOf(1)
	must(t, c.applyPolicies(policy))
	c.reportMany(objects)

	before := revisionOf(t, etcd)
	policy.Config = configOf(2)
	must(t, c.applyPolicies(policy))
	first.kill()
	c = dialGRPC(t, serve(t, "--etcd-endpoints", etcd.Endpoint()))
	c.reportMany(objects)
	if n, status := countKeys(t, etcd, "o/", before), c.policyStatus("all"); n != 0 || status.GetPending() != objects {
		t.Fatalf("%d objects were written, and the status is %v", n, status)
	}
	for range 2 {
		must(t, errOf(c.ActivatePolicy(c.ctx, &tenurev1.ActivatePolicyRequest{Name: "all", Limit: 500, RequestId: "step"})))
	}
	if n := countKeys(t, etcd, "o/", before); n != 500 {
		t.Errorf("a step of 500 and its retry wrote %d objects", n)
	}
}

func TestWatchesSeeATakeoverAndItsReturnWithNoFreeMoment(t *testing.T) {
	t.Parallel()
	overBoth(t, func(t *testing.T, server *servertest.Server, dial dialer) {
		c := dial(t, server)
		must(t, c.applyPolicies(policyFor("all", "a")))
		c.reportMany(1)
		owned, ofPolicy := c.watch(&tenurev1.WatchClaimsRequest{}), c.watch(&tenurev1.WatchClaimsRequest{Policy: &tenurev1.PolicyName{Name: "all"}})
		owned.snapshot()
		ofPolicy.snapshot()
		reply, err := c.Acquire(c.ctx, &tenurev1.AcquireRequest{MemberUid: c.register("b"), Object: object("web-0"), Preempt: true})
		must(t, err)
		c.release(reply.GetClaim())
		owned.expect("CHANGED web-0 HELD", "CHANGED web-0 RESERVED")
		ofPolicy.expect("REMOVED web-0 HELD", "CHANGED web-0 RESERVED")

		lazy := policyFor("all", "a")
		lazy.Activation, lazy.Config = tenurev1.Policy_LAZY, configOf(1)
		must(t, c.applyPolicies(lazy))
		pending := c.watch(&tenurev1.WatchClaimsRequest{Pending: new(true)})
		if got := pending.snapshot(); len(got) != 1 {
			t.Fatalf("pending are %q, want web-0", got)
		}
		must(t, errOf(c.ActivatePolicy(c.ctx, &tenurev1.ActivatePolicyRequest{Name: "all"})))
		pending.expect("REMOVED web-0 RESERVED")
		c.acquire(c.register("a"), "web-0")
		owned.expect("CHANGED web-0 RESERVED", "CHANGED web-0 HELD") // and nothing for the edit
	})
}

func TestOnlyUnusedConfigsAreSwept(t *testing.T) {
	t.Parallel()
	etcd := startEtcd(t)
	first := serve(t, "--etcd-endpoints", etcd.Endpoint())
	c := dialGRPC(t, first)
	// The object has the first config, the policy ends with the third, and nothing has the second.
	policy := policyFor("all", "a")
	for size := 1; size <= 3; size++ {
		policy.Activation, policy.Config = tenurev1.Policy_LAZY, configOf(size)
		must(t, c.applyPolicies(policy))
		c.reportMany(1)
	}
	// A replica sweeps as soon as it is elected, and after that only once a minute.
	must(t, first.cmd.Process.Signal(syscall.SIGTERM))
	first.exitCode()
	c = dialGRPC(t, serve(t, "--etcd-endpoints", etcd.Endpoint()))
	eventually(t, "a config is swept", func() bool { return countKeys(t, etcd, "c/", 0) < 3 })
	applied := c.get("web-0").GetConfig()
	must(t, errOf(c.ActivatePolicy(c.ctx, &tenurev1.ActivatePolicyRequest{Name: "all"})))
	if next := c.get("web-0").GetConfig(); !proto.Equal(applied, configOf(1)) || !proto.Equal(next, configOf(3)) {
		t.Errorf("the object had %v and then %v", applied, next)
	}
}
