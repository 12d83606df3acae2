// Package scale measures one server on an external etcd, with many claims, members and watchers.
package scale

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Config says how large to go.
type Config struct {
	Claims, Members int
	Hold            time.Duration
	Progress        io.Writer
}

// Figure is something measured that has no target of its own.
type Figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
}

// Report is the result of a run.
type Report struct {
	Machine string       `json:"machine"`
	Figures []Figure     `json:"figures"`
	Targets []rig.Target `json:"targets"`
}

// String writes the report for people.
func (r *Report) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n\n", r.Machine)
	for _, f := range r.Figures {
		fmt.Fprintf(&out, "%12.2f  %s\n", f.Value, f.Name)
	}
	return out.String() + "\n" + rig.Table(r.Targets)
}

// run is one run, whose steps add to its report.
type run struct {
	Config
	Report
	began  time.Time
	etcd   *rig.Etcd
	server *rig.Tenure
	claims tenurev1.ClaimServiceClient
	fleet  *fleet

	filled int // claims that the fleet holds
	probed int // claims made one at a time
}

// Run takes every measurement, while the members heartbeat throughout.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	if cfg.Members < membersPerAgent || cfg.Members%membersPerAgent != 0 || cfg.Claims < 10*cfg.Members || cfg.Claims%(10*cfg.Members) != 0 {
		return nil, errors.New("--members must be a multiple of 10, and --claims a multiple of ten times that")
	}
	r := &run{Config: cfg, Report: Report{Machine: rig.Machine()}, began: time.Now()}
	defer r.stop()
	for _, step := range []struct {
		doing string
		do    func(context.Context) error
	}{
		{fmt.Sprintf("registering %d members", cfg.Members), r.start},
		{"making a tenth of the claims", r.fillTenth},
		{"filling the store, with and without watchers", r.measureWatchCost},
		{"comparing with a store of a tenth of the claims", r.measureGrowth},
		{"asking what the dashboard does", r.measureDashboard},
		{"starting a second server from cold", r.coldStart},
		{"letting a member with many claims die", r.measureDeath},
		{"moving objects by policy", r.measurePolicyMove},
		{"holding", r.measureIdle},
	} {
		r.say("%s", step.doing)
		if err := step.do(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", step.doing, err)
		}
	}
	return &r.Report, nil
}

// start starts an etcd, a server and the members. Even if it fails, it needs a stop.
func (r *run) start(ctx context.Context) (err error) {
	if r.etcd, err = rig.StartEtcd(ctx); err != nil {
		return err
	}
	if r.server, err = rig.StartTenure(ctx, r.etcd); err != nil {
		return err
	}
	r.claims = tenurev1.NewClaimServiceClient(r.server.Conn)
	r.fleet, err = startFleet(ctx, r.server, r.Members)
	return err
}

func (r *run) stop() {
	if r.fleet != nil {
		r.fleet.stop()
	}
	if r.server != nil {
		r.server.Stop()
	}
	if r.etcd != nil {
		r.etcd.Stop()
	}
}

func (r *run) say(format string, args ...any) {
	fmt.Fprintf(r.Progress, "%4.0fs  %s\n", time.Since(r.began).Seconds(), fmt.Sprintf(format, args...))
}

func (r *run) addFigure(name string, value float64) float64 {
	r.Figures = append(r.Figures, Figure{name, value})
	r.say("  %s: %.2f", name, value)
	return value
}

func (r *run) addTarget(t rig.Target) {
	r.Targets = append(r.Targets, t)
	r.say("  %s: %.2f", t.Name, t.Value)
}

// measureIdle does nothing but heartbeat, until the members have lived for long enough.
func (r *run) measureIdle(ctx context.Context) error {
	before, err := r.revision(ctx)
	if err != nil {
		return err
	}
	idle := max(r.Hold-time.Since(r.fleet.since), min(r.Hold, 2*ttl))
	if err := rig.Sleep(ctx, idle); err != nil {
		return err
	}
	after, err := r.revision(ctx)
	if err != nil {
		return err
	}
	live, err := r.etcd.Count(ctx, leasesPrefix)
	r.addFigure("seconds of only heartbeats", idle.Seconds())
	r.addFigure("seconds that the members lived", time.Since(r.fleet.since).Seconds())
	r.addTarget(rig.AtMost("etcd writes while nothing changes", float64(after-before), 0))
	r.addTarget(rig.AtMost("leases lost", float64(int64(r.Members)-live), 0))
	return err
}

func (r *run) revision(ctx context.Context) (int64, error) {
	resp, err := r.etcd.Get(ctx, "-")
	if err != nil {
		return 0, err
	}
	return resp.Header.Revision, nil
}
