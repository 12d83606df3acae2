// Package shares measures how evenly and how calmly a SHARDED agent's claims are shared among library members.
package shares

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// Config says how large the agent grows.
type Config struct {
	Claims   int
	Members  int // at the last step, where the cost of a join is measured
	Progress io.Writer
}

// Report is the result of a run.
type Report struct {
	Machine string       `json:"machine"`
	Claims  int          `json:"claims"`
	Targets []rig.Target `json:"targets"`
}

// String writes the report for people.
func (r *Report) String() string {
	return fmt.Sprintf("%s; %d claims\n\n%s", r.Machine, r.Claims, rig.Table(r.Targets))
}

// Run measures a server and an etcd in processes of their own. It needs Linux.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	if cfg.Claims < 1000 || cfg.Members < 100 {
		return nil, errors.New("--claims must be at least 1000, and --members at least 100")
	}
	etcd, err := rig.StartEtcd(ctx)
	if err != nil {
		return nil, err
	}
	defer etcd.Stop()
	server, err := rig.StartTenure(ctx, etcd)
	if err != nil {
		return nil, err
	}
	defer server.Stop()
	client, err := agentclient.New(agentclient.Config{Endpoints: []string{server.Addr}})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return measure(ctx, cfg, client, server.ProcessorTime)
}

// bench is one run.
type bench struct {
	Config
	client     *agentclient.Client
	serverTime func() (time.Duration, error)
	began      time.Time
	targets    []rig.Target
}

func measure(ctx context.Context, cfg Config, client *agentclient.Client, serverTime func() (time.Duration, error)) (*Report, error) {
	b := &bench{Config: cfg, client: client, serverTime: serverTime, began: time.Now()}
	if err := b.onAgent(ctx, "weighted", b.skewedWeights); err != nil {
		return nil, err
	}
	err := b.onAgent(ctx, "even", b.fill, b.growTo(3), b.growTo(10), b.rollingUpdate, b.growTo(30), b.growTo(100), b.churn, b.joinCost)
	return &Report{Machine: rig.Machine(), Claims: cfg.Claims, Targets: b.targets}, err
}

// step does something to an agent, and notes what it has measured.
type step func(context.Context, *agent) error

func (b *bench) onAgent(ctx context.Context, name string, steps ...step) error {
	a, stop := startAgent(ctx, b.client, name)
	defer stop()
	for _, do := range steps {
		if err := do(ctx, a); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) note(target rig.Target) {
	b.targets = append(b.targets, target)
	fmt.Fprintf(b.Progress, "%4.0fs  %s: %.3f\n", time.Since(b.began).Seconds(), target.Name, target.Value)
}
