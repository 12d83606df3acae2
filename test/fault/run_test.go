//go:build linux

package fault

import (
	"context"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/test/internal/check"
	"github.com/tenure-cp/tenure/test/internal/workload"
)

// plan is a [workload.Plan] for a cluster that has yet to start.
type plan struct {
	seed               uint64
	server, actor      string // the programs; the actor plays etcd and the members
	lanes              func(*cluster) []workload.Lane
	faults, operations int
	limit              time.Duration // after which it fails instead
}

// run carries out a plan, logs its figures, and returns what it found broken.
func run(t *testing.T, p plan) check.Verdict {
	t.Helper()
	c := startCluster(t, p)
	ctx, cancel := context.WithCancel(t.Context())
	var observers sync.WaitGroup
	stopObservers := func() { cancel(); observers.Wait() }
	defer stopObservers()
	observers.Go(func() { c.readRevisions(ctx) })
	observers.Go(func() { c.sampleRevisions(ctx) })
	observers.Go(func() { c.keepCompacting(ctx) })
	for _, w := range c.run.Watchers {
		observers.Go(func() { w.Follow(ctx) })
	}

	began := time.Now()
	limited, stop := context.WithTimeout(ctx, p.limit)
	defer stop()
	rounds := workload.Plan{Seed: p.seed, Lanes: p.lanes(c), Faults: p.faults, Operations: p.operations, Now: now}
	if err := rounds.Disturb(limited, &c.run); err != nil {
		t.Error(err)
	}
	lasted := time.Since(began)
	c.finish(ctx)
	stopObservers()

	began = time.Now()
	verdict, figures, err := c.run.Check()
	must(t, err)
	t.Logf("seed %d: ran for %s and checked in %s\n%s", p.seed, lasted.Round(time.Second), time.Since(began).Round(time.Millisecond), figures)
	return verdict
}

// finish kills the members, and then the servers once they have listed their claims.
func (c *cluster) finish(ctx context.Context) {
	for _, m := range c.members {
		m.kill()
	}
	var servers []*agentclient.Client
	for _, s := range c.servers {
		servers = append(servers, s.client)
	}
	must(c.t, workload.Finish(ctx, &c.run, c.countLeases, servers))
	// With no server left to write, the harness ends up ahead of every watcher.
	for _, s := range c.servers {
		s.kill()
	}
	must(c.t, workload.Retry(ctx, func(ctx context.Context) error { return c.awaitRevisions(ctx, c.etcd[0]) }))
}

func (c *cluster) countLeases(ctx context.Context) (leases, revision int64, err error) {
	reply, err := c.etcd[0].client.Get(ctx, prefix+"l/", clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		return 0, 0, err
	}
	return reply.Count, reply.Header.Revision, nil
}
