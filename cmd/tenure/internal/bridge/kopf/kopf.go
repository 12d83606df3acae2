// Package kopf joins operators that are written with Kopf to a SINGLE_ACTIVE agent.
//
// Each live peer becomes an external member, and the server ranks it with the rest. The
// verdict goes back as an entry in the peering object, for which Kopf pauses by its own rule.
// Kopf acknowledges nothing, so this is advisory.
package kopf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/bridge/external"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// interval is how often both sides are read. Peers die and freezes end by the clock, which no watch would show.
const interval = time.Second

// Config says what [Run] joins.
type Config struct {
	Target Target
	// Cluster tells these peers from those that another cluster's bridge brings to the same agent.
	Cluster string
	Kube    *rest.Config
	Tenure  *agentclient.Client
	Logger  *slog.Logger // nil means silence
}

// Run keeps both sides in step until ctx ends, and retries whatever fails. It leaves its members
// and entries in place, for its successor to renew. Only a config that cannot work is an error.
func Run(ctx context.Context, cfg Config) error {
	client, err := dynamic.NewForConfig(external.Polling(cfg.Kube))
	if err != nil {
		return fmt.Errorf("kopf peering %s: %w", cfg.Target, err)
	}
	t := cfg.Target
	l := &link{target: t, tenure: cfg.Tenure, seen: map[string]bool{}, roster: external.NewRoster(external.Config{
		Tenure: cfg.Tenure, Agent: t.Agent, Mode: tenurev1.Agent_SINGLE_ACTIVE, TTL: lifetime,
		Source: path.Join(cfg.Cluster, t.resource(), t.object()),
	})}
	for _, group := range []string{"kopf.dev", "zalando.org"} {
		resource := schema.GroupResource{Group: group, Resource: t.resource()}
		l.peerings = append(l.peerings, &peering{resource: resource, name: t.Name, client: client.Resource(resource.WithVersion("v1")).Namespace(t.Namespace)})
	}
	external.Poll(ctx, interval, cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("kopfPeering", t.String()), l.round)
	return nil
}

// link is the state of one [Run].
type link struct {
	target   Target
	tenure   *agentclient.Client
	roster   *external.Roster
	peerings []*peering
	seen     map[string]bool // the peers that this run has seen alive, until their members are gone
}

func (l *link) round(ctx context.Context, problems *external.Problems) {
	for _, p := range l.peerings {
		p.read(ctx, problems)
	}
	if !slices.ContainsFunc(l.peerings, func(p *peering) bool { return p.state != absent }) {
		problems.Add(fmt.Errorf("neither kopf.dev nor zalando.org has %s %q; install Kopf's CRDs and create it", l.target.resource(), l.target.object()))
	}
	// While Tenure cannot be read, the entries are left to run out, as its members' leases are.
	agent, err := l.agent(ctx)
	if err == nil {
		err = l.admit(ctx, problems)
	}
	if err == nil {
		err = l.announce(ctx, agent, problems)
	}
	problems.Add(err)
}

func (l *link) agent(ctx context.Context) (*tenurev1.Agent, error) {
	ctx, cancel := context.WithTimeout(ctx, external.CallTimeout)
	defer cancel()
	agent, err := l.tenure.GetAgent(ctx, l.target.Agent)
	if err != nil && !errors.Is(err, agentclient.ErrNotFound) {
		return nil, fmt.Errorf("get the agent: %w", err)
	}
	switch mode := agent.GetMode(); mode {
	case tenurev1.Agent_SINGLE_ACTIVE:
		return agent, nil
	case tenurev1.Agent_MODE_UNSPECIFIED:
		// This cannot wait for the first peer: a member that came before it and named no mode would make the agent ALL_ACTIVE.
		return &tenurev1.Agent{Name: l.target.Agent, Freeze: agent.GetFreeze()}, l.roster.CreateAgent(ctx)
	default:
		return nil, fmt.Errorf("agent %q is %s, and Kopf peering needs SINGLE_ACTIVE; change its mode, or name another agent", l.target.Agent, mode)
	}
}

// admit brings Kopf's side to Tenure.
func (l *link) admit(ctx context.Context, problems *external.Problems) error {
	members, err := l.roster.Read(ctx)
	if err != nil {
		return err
	}
	var objects []entries
	complete := true
	for _, p := range l.peerings {
		objects, complete = append(objects, p.entries), complete && p.state != unreadable
	}
	// Arrivals go first, so that no member is activated between one peer and the next.
	live := map[string]bool{}
	for _, p := range processes(objects, members, time.Now()) {
		live[p.Name] = true
		problems.Add(l.roster.Keep(ctx, p))
	}
	for name, m := range members {
		// A predecessor's member may stand for a peer in the object that cannot be read.
		if live[name] || !complete && !l.seen[name] && external.Live(m) {
			continue
		}
		if err := l.roster.Remove(ctx, m); err != nil {
			problems.Add(err)
			live[name] = true
		}
	}
	l.seen = live
	return nil
}

// announce brings the server's verdict to Kopf.
func (l *link) announce(ctx context.Context, agent *tenurev1.Agent, problems *external.Problems) error {
	members, err := l.roster.Read(ctx)
	if err != nil {
		return err
	}
	now := time.Now()
	for _, p := range l.peerings {
		if p.state == present {
			p.write(ctx, changes(p.entries, agent, members, now), problems)
		}
	}
	for name, m := range members {
		// An entry that pauses the peer is all the confirmation there can be. With no cause left, none is coming.
		told := slices.ContainsFunc(l.peerings, func(p *peering) bool { return p.entries.pause(name, now) })
		if l.seen[name] && (told || isTie(name) || m.GetPausedBy() == "") {
			problems.Add(l.roster.ConfirmPause(ctx, m))
		}
	}
	return nil
}
