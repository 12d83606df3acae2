// Package memory measures what a server needs for many claims, made as controllers make them.
//
// Each object is reported with its labels, as a bridge does. One member then acquires it as a sticky claim and releases
// it, and another acquires it. Those are calls of the library for one object each.
package memory

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"sync"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

const (
	agents     = 10
	namespaces = 200
	callers    = 1000
	// step is how many objects are reported, and then claimed.
	step = 10 * api.MaxBatchItems
)

// Config says how large to go.
type Config struct {
	Claims   int
	Embedded bool
	Progress io.Writer
}

// Report is the result of a run.
type Report struct {
	Machine string       `json:"machine"`
	Claims  int64        `json:"claims"`
	Targets []rig.Target `json:"targets"`
}

// String writes the report for people.
func (r *Report) String() string {
	return fmt.Sprintf("%s\n\n%d claims\n\n%s", r.Machine, r.Claims, rig.Table(r.Targets))
}

// Run makes the claims on one server. It then starts a second, unless the store is embedded.
func Run(ctx context.Context, cfg Config) (_ *Report, err error) {
	if cfg.Claims < 1 {
		return nil, errors.New("--claims must be above 0")
	}
	var etcd *rig.Etcd
	if !cfg.Embedded {
		if etcd, err = rig.StartEtcd(ctx); err != nil {
			return nil, err
		}
		defer etcd.Stop()
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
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
	f := &filler{client: client}
	for i := range 2 * agents {
		agent := fmt.Sprint("storefront-operator-", i/2)
		member, err := client.NewMember(agentclient.MemberConfig{Agent: agent, Name: fmt.Sprintf("%s-7d9f8b6c5d-%.5s", agent, rand.Text())})
		if err != nil {
			return nil, err
		}
		f.members = append(f.members, member)
		running.Go(func() { _ = member.Start(ctx) }) // Acquire returns its error too.
	}
	for first := 0; first < cfg.Claims; first += step {
		if first%(10*step) == 0 {
			fmt.Fprintf(cfg.Progress, "%d of %d claims\n", first, cfg.Claims)
		}
		if err := f.fill(ctx, first, min(step, cfg.Claims-first)); err != nil {
			return nil, err
		}
	}

	report := &Report{Machine: rig.Machine(), Claims: int64(cfg.Claims)}
	if err := report.measure(ctx, server, "peak resident MiB, while the claims are made"); err != nil || cfg.Embedded {
		return report, err
	}
	second, err := rig.StartTenure(ctx, etcd)
	if err != nil {
		return nil, err
	}
	defer second.Stop()
	return report, report.measure(ctx, second, "peak resident MiB, of a replica that loads them")
}

func (r *Report) measure(ctx context.Context, server *rig.Tenure, name string) error {
	held, err := server.Held(ctx)
	if err != nil {
		return err
	}
	if held != r.Claims {
		return fmt.Errorf("the server holds %d claims, and %d were made", held, r.Claims)
	}
	peak, err := server.PeakResident()
	r.Targets = append(r.Targets, rig.AtMost(name, float64(peak>>20), 1024))
	return err
}

type filler struct {
	client  *agentclient.Client
	members []*agentclient.Member // two for each agent
}

// fill reports and claims count objects, from the first on.
func (f *filler) fill(ctx context.Context, first, count int) error {
	facts := make([]agentclient.Facts, count)
	for i := range facts {
		facts[i] = factsOf(first + i)
	}
	if err := f.client.ReportObjects(ctx, facts); err != nil {
		return err
	}
	_, _, err := rig.Drive(ctx, callers, rig.Times(count), func(ctx context.Context, n int) error {
		pair := f.members[n%agents*2:]
		claim, err := pair[0].Acquire(ctx, facts[n].Object, agentclient.Sticky())
		if err != nil {
			return err
		}
		if err := claim.Release(ctx); err != nil {
			return err
		}
		_, err = pair[1].Acquire(ctx, facts[n].Object, agentclient.Sticky())
		return err
	})
	return err
}

// factsOf gives each object a name, a uid, a fingerprint and one label of its own. It shares its other labels with some or all.
func factsOf(n int) agentclient.Facts {
	app := fmt.Sprint("checkout-", n%5000)
	name := fmt.Sprintf("%s-%.8s", app, rand.Text())
	return agentclient.Facts{
		Object: agentclient.Object{Cluster: "prod-eu", Group: "apps", Kind: "Deployment", Namespace: fmt.Sprint("team-", n%namespaces), Name: name},
		UID:    string(uuid.NewUUID()), Version: int64(1e8 + n), Fingerprint: fmt.Sprintf("%x", sha256.Sum256([]byte(name)))[:32],
		Labels: map[string]string{
			"app.kubernetes.io/name": app, "app.kubernetes.io/instance": name, "app.kubernetes.io/version": fmt.Sprintf("1.%d.%d", n%40, n%7),
			"app.kubernetes.io/part-of": "storefront", "app.kubernetes.io/managed-by": "Helm",
		},
	}
}
