//go:build simulation

package simulation

import (
	"context"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/internal/check"
	"github.com/tenure-cp/tenure/test/internal/mutant"
	"github.com/tenure-cp/tenure/test/internal/workload"
)

const (
	operationsPerFault = 1000
	// runLimit is in virtual time, and ends a run that has stopped making progress.
	runLimit = time.Hour
)

// Each run has a cluster of its own. Many short ones keep the memory small, and a failure quick to repeat.
var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first run; each further run takes the next")
	runs      = flag.Uint64("runs", 1, "how many runs to make")
	faults    = flag.Int("faults", 21, "inject at least this many faults in each run")
	logs      = flag.Bool("logs", false, "show the logs of the servers and the members")
	mutants   = flag.Bool("mutants", false, "build and run the simulator with each safeguard removed")
)

func TestGuaranteesHoldInSimulation(t *testing.T) {
	var mu sync.Mutex
	var total check.Figures
	t.Cleanup(func() { t.Logf("%d runs from seed %d\n%s", *runs, *firstSeed, total) })
	for i := range *runs {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("repeat it with: go test -tags simulation ./test/simulation -seed %d -faults %d -logs", seed, *faults)
				}
			})
			var run *check.Run
			synctest.Test(t, func(t *testing.T) { run = simulate(t, seed) })
			verdict, figures, err := run.Check()
			if err != nil {
				t.Fatal(err)
			}
			if len(verdict) > 0 {
				t.Error(verdict)
			}
			mu.Lock()
			defer mu.Unlock()
			total.Add(figures)
		})
	}
}

// simulate makes one run, whose record is complete once the test has been cleaned up.
func simulate(t *testing.T, seed uint64) *check.Run {
	// Virtual time stops with the test, and by then every goroutine must have ended.
	t.Cleanup(func() { time.Sleep(time.Minute) })
	c := startCluster(t, seed)
	ctx, cancel := context.WithTimeout(t.Context(), runLimit)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	for _, w := range c.run.Watchers {
		watching.Go(func() { w.Follow(ctx) })
	}

	plan := workload.Plan{Seed: seed, Lanes: c.lanes(), Faults: *faults, Operations: *faults * operationsPerFault, Now: c.clock.now}
	if err := plan.Disturb(ctx, &c.run); err != nil {
		t.Error(err)
	}
	for _, m := range c.members {
		m.kill()
	}
	var servers []*agentclient.Client
	for i := range c.servers {
		client, _ := c.connect(i)
		servers = append(servers, client)
	}
	if err := workload.Finish(t.Context(), &c.run, c.countLeases, servers); err != nil {
		t.Error(err)
	}
	return &c.run
}

func (c *cluster) countLeases(ctx context.Context) (leases, revision int64, err error) {
	const dir = store.DefaultPrefix + "/l"
	reply, err := c.etcd.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(dir + "/"), RangeEnd: []byte(dir + "0"), CountOnly: true})
	return reply.GetCount(), reply.GetHeader().GetRevision(), err
}

func TestMutantsOfRareRacesAreCaught(t *testing.T) {
	for _, m := range slices.Concat(mutant.OfLeases, mutant.OfPolicies) {
		t.Run(m.Name, func(t *testing.T) {
			m.Overlay(t)
			if !*mutants {
				return
			}
			if output, caught := m.Caught(t); !caught {
				t.Errorf("%s did not fail:\n%s", m.Test, output)
			}
		})
	}
}

// TestMutantsAreCaught shows that the simulator can fail. Without -mutants it checks only that
// the patches still apply, since each takes a build.
func TestMutantsAreCaught(t *testing.T) {
	for _, m := range slices.Concat(mutant.All, mutant.OfResuming, mutant.OfSharing) {
		t.Run(m.Name, func(t *testing.T) {
			overlay := m.Overlay(t)
			if !*mutants {
				return
			}
			program := mutant.Build(t, "test", overlay, "-c", "-vet=off", "-tags=simulation", "./test/simulation")
			// Some violations need a rare order of events, so one short run may not show them.
			const mostRuns = 20
			var output []byte
			for seed := *firstSeed; seed < *firstSeed+mostRuns; seed++ {
				output, _ = exec.CommandContext(t.Context(), program, "-test.run=HoldInSimulation", fmt.Sprint("-seed=", seed)).CombinedOutput()
				if _, found, caught := strings.Cut(string(output), fmt.Sprintf("violated %q", m.Breaks)); caught {
					first, _, _ := strings.Cut(found, "\n")
					t.Logf("seed %d violated %q%s", seed, m.Breaks, first)
					return
				}
			}
			t.Fatalf("%d runs reported no violation of %q. The last:\n%s", mostRuns, m.Breaks, output)
		})
	}
}
