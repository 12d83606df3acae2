// Package peers measures how fast each way of taking a claim is, under the same conditions.
//
// Each trial has the machine to itself and starts on an empty etcd with fsync on. It
// counts only once every claim that it made has been found in that etcd.
package peers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// Config says how much to measure.
type Config struct {
	Rounds   int
	Duration time.Duration // of each rate; warming up and the latency each take a quarter of it
	Progress io.Writer
}

// Run measures every contender once in each round, so that a slow spell of the machine falls on all.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	if cfg.Rounds < 1 || cfg.Duration <= 0 {
		return nil, errors.New("--rounds and --duration must be above 0")
	}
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
	etcd, err := rig.StartEtcd(ctx)
	if err != nil {
		return err
	}
	t := &trial{etcd: etcd, valueBytes: *valueBytes, cleanups: []func(){etcd.Stop}}
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}()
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

	stored, err := etcd.Get(ctx, c.prefix, clientv3.WithPrefix(), clientv3.WithLimit(1))
	if err != nil {
		return err
	}
	if counted := made * c.perCall; stored.Count != int64(counted) || counted == 0 {
		return fmt.Errorf("it counted %d claims, but etcd has %d", counted, stored.Count)
	}
	if *valueBytes == 0 && c.prefix == rig.ObjectsPrefix {
		*valueBytes = len(stored.Kvs[0].Value)
	}
	f.Rates = append(f.Rates, float64(calls*c.perCall)/took.Seconds())
	f.Verified += stored.Count
	return nil
}
