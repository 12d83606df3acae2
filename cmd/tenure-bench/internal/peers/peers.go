// Package peers measures how fast each way of taking a claim is, under the same conditions.
//
// Each trial has the machine to itself and starts on an empty etcd with fsync on. It
// counts only once every claim that it made has been found in that etcd.
package peers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// Config says how much to measure.
type Config struct {
	Runs     int           // each in a process of its own
	Rounds   int           // in each run
	Duration time.Duration // of each rate; warming up and the latency each take a quarter of it
	Progress io.Writer
}

// Run measures every contender in each run. Each ratio is taken within a run, so that a slow spell of the machine falls on both sides.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	if cfg.Runs < 1 || cfg.Rounds < 1 || cfg.Duration <= 0 {
		return nil, errors.New("--runs, --rounds and --duration must be above 0")
	}
	if cfg.Runs == 1 {
		return runHere(ctx, cfg)
	}
	runs := make([]Report, cfg.Runs)
	for i := range runs {
		fmt.Fprintf(cfg.Progress, "run %d of %d\n", i+1, cfg.Runs)
		if err := runApart(ctx, cfg, &runs[i]); err != nil {
			return nil, fmt.Errorf("run %d: %w", i+1, err)
		}
	}
	return merge(runs), nil
}

// runApart starts this program again, so that no run inherits another's heap.
func runApart(ctx context.Context, cfg Config, report *Report) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, "peers", "--json", "--runs=1", fmt.Sprint("--rounds=", cfg.Rounds), fmt.Sprint("--duration=", cfg.Duration))
	cmd.Stderr = cfg.Progress
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it stops what it has started
	out, err := cmd.Output()
	if err != nil {
		return err
	}
	return json.Unmarshal(out, report)
}

func runHere(ctx context.Context, cfg Config) (*Report, error) {
	report := &Report{Machine: rig.Machine(), Figures: map[string]*Figures{}}
	for round := range cfg.Rounds {
		for _, c := range contenders {
			if report.Figures[c.key] == nil {
				report.Figures[c.key] = &Figures{Label: c.label, Callers: c.callers}
			}
			f := report.Figures[c.key]
			if err := c.measure(ctx, cfg.Duration, f, &report.ValueBytes); err != nil {
				return nil, fmt.Errorf("%s: %w", c.label, err)
			}
			fmt.Fprintf(cfg.Progress, "round %d of %d: %s: %.0f claims/s\n", round+1, cfg.Rounds, c.label, f.Rates[round])
		}
	}
	report.conclude()
	return report, nil
}

// measure adds one trial to f. The first of Tenure's trials sets valueBytes.
func (c contender) measure(ctx context.Context, d time.Duration, f *Figures, valueBytes *int) error {
	runtime.GC() // of the trial before
	t := &trial{valueBytes: *valueBytes}
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}()
	if c.prefix != "" {
		etcd, err := rig.StartEtcd(ctx)
		if err != nil {
			return err
		}
		t.etcd, t.cleanups = etcd, []func(){etcd.Stop}
	}
	claim, err := c.start(ctx, t)
	if err != nil {
		return err
	}

	var made, numbered int // calls; a caller that stops leaves one number unused
	call := func(ctx context.Context, n int) error { return claim(ctx, (numbered+n)*c.perCall) }
	count := func(calls int) {
		made += calls
		numbered += calls + c.callers
	}
	calls, _, err := rig.Drive(ctx, c.callers, rig.For(d/4), call)
	count(calls)
	if err != nil {
		return err
	}
	if c.perCall == 1 {
		ms, err := rig.Latencies(ctx, rig.For(d/4), call)
		count(len(ms))
		if err != nil {
			return err
		}
		f.LatenciesMs = append(f.LatenciesMs, rig.Median(ms))
	}
	calls, took, err := rig.Drive(ctx, c.callers, rig.For(d), call)
	count(calls)
	if err != nil {
		return err
	}

	stored, bytes, err := t.stored(ctx, c.prefix)
	if err != nil {
		return err
	}
	if counted := made * c.perCall; stored != int64(counted) || counted == 0 {
		return fmt.Errorf("it counted %d claims, but etcd has %d", counted, stored)
	}
	if *valueBytes == 0 && c.prefix == rig.ObjectsPrefix {
		*valueBytes = bytes
	}
	f.Rates = append(f.Rates, float64(calls*c.perCall)/took.Seconds())
	f.Verified += stored
	return nil
}

// stored returns how many claims are stored, and the size of one if etcd can be asked.
func (t *trial) stored(ctx context.Context, prefix string) (claims int64, valueBytes int, err error) {
	if t.etcd == nil {
		claims, err = t.server.Held(ctx)
		return claims, 0, err
	}
	reply, err := t.etcd.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithLimit(1))
	if err != nil || reply.Count == 0 {
		return 0, 0, err
	}
	return reply.Count, len(reply.Kvs[0].Value), nil
}
