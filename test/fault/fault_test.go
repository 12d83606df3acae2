//go:build linux

package fault

import (
	"flag"
	"os"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/test/internal/check"
	"github.com/tenure-cp/tenure/test/internal/mutant"
	"github.com/tenure-cp/tenure/test/internal/workload"
)

var (
	seed       = flag.Uint64("seed", 1, "decides the faults and the members' choices")
	faults     = flag.Int("faults", 0, "inject at least this many faults")
	operations = flag.Int("operations", 10000, "have at least this many operations answered")
	limit      = flag.Duration("limit", 5*time.Minute, "fail if that takes longer")
	mutants    = flag.Bool("mutants", false, "build and run Tenure with each safeguard removed")
)

func TestGuaranteesHoldUnderFaults(t *testing.T) {
	verdict := run(t, plan{
		seed: *seed, server: buildServer(t), actor: actor(t), faults: *faults, operations: *operations, limit: *limit,
		lanes: func(c *cluster) []workload.Lane {
			return []workload.Lane{
				c.etcdLane(),
				append(nodeLane("server", c.servers), c.restartServers()),
				append(nodeLane("member", c.members), c.isolateMember()),
			}
		},
	})
	if len(verdict) > 0 {
		t.Error(verdict)
	}
}

// TestMutantsAreCaught shows that the harness can fail. Without -mutants it checks only that
// the patches still apply, since each takes a build and a run.
func TestMutantsAreCaught(t *testing.T) {
	for _, m := range mutant.All {
		t.Run(m.Name, func(t *testing.T) {
			overlay := m.Overlay(t)
			if !*mutants {
				return
			}
			p := plan{seed: *seed, faults: 5, operations: *operations, limit: *limit}
			if m.InLibrary() {
				p.server, p.actor = buildServer(t), actor(t, overlay)
				p.lanes = func(c *cluster) []workload.Lane { return []workload.Lane{{c.isolateMember()}} }
			} else {
				p.server, p.actor = buildServer(t, overlay), actor(t)
				p.lanes = func(c *cluster) []workload.Lane {
					if m.Breaks == check.StopBeforeStart {
						// A replica that stops is fenced at once, while its members still rely on its answers.
						return []workload.Lane{{c.restartServers()}, {c.isolateMember()}}
					}
					// A replica that lags decides on old data, which is what guards are for.
					return []workload.Lane{{onOneOf(c.servers, "delay a server's traffic", (*node).delayTraffic)}}
				}
			}
			verdict := run(t, p)
			caught := verdict[m.Breaks]
			if len(caught) == 0 {
				t.Fatalf("no violation of %q was reported\n%s", m.Breaks, verdict)
			}
			t.Logf("caught %d violations of %q, such as: %s", len(caught), m.Breaks, caught[0].Message)
		})
	}
}

func buildServer(t *testing.T, flags ...string) string {
	t.Helper()
	return mutant.Build(t, "build", append(flags, "./cmd/tenure")...)
}

// actor returns this test binary, or another build of it. Under the race detector, etcd and
// the members are too slow to keep their leases on a small machine.
func actor(t *testing.T, flags ...string) string {
	t.Helper()
	if info, ok := debug.ReadBuildInfo(); ok && len(flags) == 0 && !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return os.Args[0]
	}
	return mutant.Build(t, "test", append(flags, "-c", "-vet=off", "./test/fault")...)
}
