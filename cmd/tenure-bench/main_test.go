package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/controllers"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/fleet"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/memory"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/peers"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/queue"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/scale"
)

// TestBenchmarksRun checks what the benchmarks report, at sizes too small to judge any speed by.
func TestBenchmarksRun(t *testing.T) {
	bin := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", bin, ".", "../tenure").CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))

	t.Run("peers", func(t *testing.T) {
		chart := filepath.Join(t.TempDir(), "chart.svg")
		report := runJSON[peers.Report](t, "peers", "--runs=2", "--duration=200ms", "--chart", chart)
		want := []string{"batchVsBareEtcd", "embeddedVsLease", "embeddedVsMutex", "latencyVsLease", "libraryVsLease", "libraryVsMutex", "loneEmbeddedVsMutex", "unaryVsMutex"}
		if diff := cmp.Diff(want, slices.Sorted(maps.Keys(report.Ratios))); diff != "" {
			t.Error(diff)
		}
		for _, target := range report.Targets {
			if len(target.Runs) != 2 || target.Runs[0] == target.Runs[1] || target.Value != slices.Max(target.Runs) {
				t.Errorf("%+v is not the median of two runs", target)
			}
		}
		svg, err := os.ReadFile(chart)
		if err != nil {
			t.Fatal(err)
		}
		for name, f := range report.Figures {
			if f.Verified == 0 || !bytes.Contains(svg, []byte(f.Label)) {
				t.Errorf("%s has no claim in etcd, or no bar in the chart: %+v", name, f)
			}
		}
	})

	t.Run("memory", func(t *testing.T) {
		if report := runJSON[memory.Report](t, "memory", "--claims=1500"); report.Claims != 1500 || len(report.Targets) != 2 || report.Targets[1].Value == 0 {
			t.Errorf("both servers must hold every claim: %+v", report)
		}
	})

	// With the shortest TTL a busy machine can cost claims, so this checks that the faults are real and are seen.
	t.Run("fleet", func(t *testing.T) {
		const members, ttl = 20, 2 * time.Second
		report := runJSON[fleet.Report](t, "fleet", fmt.Sprint("--members=", members), fmt.Sprint("--ttl=", ttl), "--runs=1")
		var rows []string
		results := map[string]fleet.Result{}
		for _, result := range report.Results {
			rows, results[result.Row] = append(rows, result.Row), result
		}
		if diff := cmp.Diff(fleet.RowNames(), rows); diff != "" {
			t.Error(diff)
		}
		if outage := results["no-quorum"]; outage.Claims != 10*members || outage.Lost < outage.Claims {
			t.Errorf("an outage of four TTLs must end the contexts of all %d claims: %+v", 10*members, outage)
		}
		if deaths := results["half-die"]; deaths.Claims != members/2 || deaths.RecoverySeconds < ttl.Seconds()/2 {
			t.Errorf("half must die, and keep their claims until their leases end: %+v", deaths)
		}
	})

	t.Run("controllers", func(t *testing.T) {
		const objects = 150
		report := runJSON[controllers.Report](t, "controllers", fmt.Sprint("--objects=", objects))
		cached := 0
		for _, replica := range report.Replicas {
			cached += replica.Cached
		}
		if cached != objects || report.Alone.Cached != objects || report.Ratios.WatchBytes <= 0 || report.ExtraCalls.PerMove.Writes < 2 {
			t.Errorf("each object must be in one cache, and a move must relabel it and its child: %+v", report)
		}
	})

	t.Run("queue", func(t *testing.T) {
		report := runJSON[queue.Report](t, "queue", "--waiters=20", "--rounds=1", "--duration=1s")
		if row := report.Rows[0]; row.Waiters != 20 || row.Tenure.PerSecond < 2 || row.Mutex.PerSecond < 2 || len(report.Targets) != 2 {
			t.Errorf("both must hand the object on: %+v", report)
		}
	})

	t.Run("scale", func(t *testing.T) {
		report := runJSON[scale.Report](t, "scale", "--claims=4000", "--members=20", "--hold=1s")
		met := map[string]bool{}
		for _, target := range report.Targets {
			met[target.Name] = target.Met
		}
		for _, name := range []string{"etcd writes while nothing changes", "leases lost"} {
			if !met[name] {
				t.Errorf("%q is missed or missing: %+v", name, report.Targets)
			}
		}
	})
}

func runJSON[Report any](t *testing.T, args ...string) (report Report) {
	t.Helper()
	var progress strings.Builder
	cmd := exec.CommandContext(t.Context(), "tenure-bench", append(args, "--json")...)
	cmd.Stderr = &progress
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &report)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, &progress)
	}
	return report
}
