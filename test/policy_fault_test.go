package test

import (
	"fmt"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// In each round the objects change colour while the policies swap the colours that they
// select. One policy matches each object, so every order of events must end the same way.
func TestPolicyChangesRaceWithReportsThroughTwoServers(t *testing.T) {
	t.Parallel()
	const reporters, each = 4, 10
	r := newRacers(t, 2+reporters)
	colour := func(n int) map[string]string { return map[string]string{"colour": fmt.Sprint(n % 2)} }
	for round := range 6 {
		// Half of the objects are new in each round.
		objects := reportItems(reporters * each * (round + 2) / 2)[reporters*each*round/2:]
		errs := make([]error, len(r.clients))
		r.race(func(i int, c *client, _ string) {
			if i < 2 {
				p := policyFor(fmt.Sprint("p", i), fmt.Sprint("agent-", i))
				p.Config, p.Selectors[0].LabelSelector = configOf(round), &tenurev1.LabelSelector{MatchLabels: colour(i + round)}
				errs[i] = c.applyPolicies(p)
				return
			}
			for n := (i - 2) * each; n < (i-1)*each && errs[i] == nil; n++ {
				objects[n].Labels = colour(n + round/2)
				errs[i] = c.report(objects[n])
			}
		})
		for _, err := range errs {
			must(t, err)
		}
		for n, o := range objects {
			owner := (n + round/2 + round) % 2
			claim := r.clients[n%2].get(o.GetObject().GetName())
			if claim.GetAgent() != fmt.Sprint("agent-", owner) || !proto.Equal(claim.GetConfig(), configOf(round)) {
				t.Fatalf("round %d: want agent-%d with this round's config, got %v", round, owner, claim)
			}
		}
		// Reads settle what they return. The counts come from what is stored.
		for i := range 2 {
			want := int64(reporters * each * (round + 2) / 4)
			if status := r.clients[i].policyStatus(fmt.Sprint("p", i)); status.GetOwned() != want || status.GetPending() != 0 {
				t.Fatalf("round %d: p%d has %v, want %d owned", round, i, status, want)
			}
		}
	}
}

func TestRematchingResumesAfterAKill(t *testing.T) {
	const objects = 8000
	etcd := startEtcd(t)
	first := serve(t, "--etcd-endpoints", etcd.Endpoint())
	c := dialGRPC(t, first)
	must(t, c.applyPolicies(policyFor("all", "a")))
	c.reportMany(objects)

	before := revisionOf(t, etcd)
	writes := etcd.Client().Watch(c.ctx, "/tenure/o/", clientv3.WithPrefix(), clientv3.WithRev(before+1))
	var applying sync.WaitGroup
	applying.Go(func() {
		// The kill loses the reply.
		_, _ = c.ApplyPolicies(c.ctx, &tenurev1.ApplyPoliciesRequest{Policies: []*tenurev1.Policy{policyFor("all", "b")}}, grpc.WaitForReady(false))
	})
	<-writes
	first.kill()
	applying.Wait()
	if n := countKeys(t, etcd, "o/", before); n == 0 || n == objects {
		t.Fatalf("the kill came with %d of %d objects moved, and not midway", n, objects)
	}

	c = dialGRPC(t, serve(t, "--etcd-endpoints", etcd.Endpoint()))
	eventually(t, "the change has reached every object", func() bool { return c.policyStatus("all").GetObservedGeneration() == 2 })
	if n, status := countKeys(t, etcd, "o/", before), c.policyStatus("all"); n != objects || status.GetOwned() != objects {
		t.Errorf("%d of %d objects were moved, and the status is %v", n, objects, status)
	}
	// This is refused while any stored record names the agent.
	must(t, errOf(c.DeleteAgent(c.ctx, &tenurev1.DeleteAgentRequest{Name: "a"})))
}
