// Package fleet puts one fleet of library members through a table of failures: of etcd, of
// replicas, and of the members themselves. etcd and the replicas are real processes. It needs Linux.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// Config says how large the fleet is, and what happens to it.
type Config struct {
	Members, MembersPerConnection int
	TTL                           time.Duration
	Embedded                      bool // etcd runs inside the replicas
	Rows                          []string
	Runs                          int    // of each row; zero means each row's own number
	LogDir                        string // empty discards the logs
	Progress                      io.Writer
}

func (c Config) validate() error {
	for _, name := range c.Rows {
		if !slices.Contains(RowNames(), name) {
			return fmt.Errorf("--rows has %q; choose from %s", name, strings.Join(RowNames(), ", "))
		}
	}
	switch {
	case c.MembersPerConnection < 1 || c.Members < 1 || c.Members%(2*c.MembersPerConnection) != 0:
		return errors.New("--members-per-connection must be positive, and --members a positive multiple of twice that, so that half can die")
	case c.TTL < api.MinTTL || c.TTL > time.Minute || c.TTL%time.Second != 0:
		return fmt.Errorf("--ttl is %s; give whole seconds from %s to a minute", c.TTL, api.MinTTL)
	case c.Runs < 0:
		return errors.New("--runs must not be negative")
	}
	var files syscall.Rlimit // Go has raised it as far as it may.
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	const spare = 500
	if need := c.Members/c.MembersPerConnection + spare; uint64(need) > files.Cur {
		return fmt.Errorf("this takes %d open files, and the limit is %d; raise it with ulimit -n, or raise --members-per-connection", need, files.Cur)
	}
	return nil
}

// bench is one run of the whole table.
type bench struct {
	Config
	report   Report
	began    time.Time
	cluster  *cluster
	fleet    *members
	operator *agentclient.Client
	tokens   map[string]int64 // what the replicas listed before this run, by the object's name
	lost     int              // how many claims the members had lost before this run
}

// Run takes one fleet through the rows in turn. If the fleet does not recover
// from one, it returns the report of the runs until then beside the error.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	b := &bench{Config: cfg, began: time.Now(), cluster: &cluster{embedded: cfg.Embedded, logDir: cfg.LogDir, onCrash: abort}}
	b.fleet = &members{Config: cfg, cluster: b.cluster, claimsEach: 1}
	b.report = Report{Machine: rig.Machine(), Embedded: cfg.Embedded, Members: cfg.Members, Connections: cfg.Members / cfg.MembersPerConnection}
	defer b.cluster.stop()
	defer b.fleet.stop()
	if err := b.start(ctx); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	for _, r := range rows {
		if !slices.Contains(cfg.Rows, r.name) {
			continue
		}
		if err := b.runRow(ctx, r); err != nil {
			return &b.report, fmt.Errorf("%s: %w", r.name, cmp.Or(context.Cause(ctx), err))
		}
	}
	return &b.report, nil
}

func (b *bench) start(ctx context.Context) error {
	if err := b.cluster.start(ctx); err != nil {
		return err
	}
	var err error
	if b.operator, err = agentclient.New(agentclient.Config{Endpoints: b.cluster.endpoints(0)}); err != nil {
		return err
	}
	b.cluster.closers = append(b.cluster.closers, b.operator)
	if b.LogDir != "" {
		log, err := b.cluster.createLog("members")
		if err != nil {
			return err
		}
		b.fleet.log = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	for _, r := range b.cluster.replicas {
		b.say("a replica serves gRPC on %s and HTTP on %s", r.grpc, r.http)
	}
	for which := range b.fleet.halves {
		if err := b.fleet.startHalf(ctx, which); err != nil {
			return fmt.Errorf("start the members: %w", err)
		}
	}
	b.say("%d members on %d connections hold a claim each, and have lost %d", b.Members, b.report.Connections, b.fleet.lost.Load())
	return nil
}

func (b *bench) runRow(ctx context.Context, r row) error {
	if r.prepare != nil {
		if err := r.prepare(b, ctx); err != nil {
			return err
		}
	}
	runs := cmp.Or(b.Runs, r.runs)
	for n := 1; n <= runs; n++ {
		result, err := b.measure(ctx, r, n, r.linger && n == runs)
		if err != nil {
			return err
		}
		b.say("%s %d/%d: %s", r.name, n, runs, result)
		b.report.Results = append(b.report.Results, result)
	}
	for _, target := range r.targets(b.report.worst(r.name), b.TTL.Seconds()) {
		target.Name = r.name + ": " + target.Name
		b.report.Targets = append(b.report.Targets, target)
	}
	return nil
}

func (b *bench) say(format string, args ...any) {
	fmt.Fprintf(b.Progress, "%4.0fs  %s\n", time.Since(b.began).Seconds(), fmt.Sprintf(format, args...))
}
