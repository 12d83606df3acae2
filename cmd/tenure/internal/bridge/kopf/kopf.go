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
	s := &syncer{target: t, tenure: cfg.Tenure, seen: map[string]bool{}, roster: external.NewRoster(external.Config{
		Tenure: cfg.Tenure, Agent: t.Agent, Mode: tenurev1.Agent_SINGLE_ACTIVE, TTL: lifetime,
		Source: path.Join(cfg.Cluster, t.resource(), t.object()),
	})}
	for _, group := range []string{"kopf.dev", "zalando.org"} {
		resource := schema.GroupResource{Group: group, Resource: t.resource()}
		s.peerings = append(s.peerings, &peering{resource: resource, name: t.Name, client: client.Resource(resource.WithVersion("v1")).Namespace(t.Namespace)})
	}
	external.Poll(ctx, interval, cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("kopfPeering", t.String()), s.round)
	return nil
}

// syncer is the state of one [Run].
type syncer struct {
	target   Target
	tenure   *agentclient.Client
	roster   *external.Roster
	peerings []*peering
	seen     map[string]bool // the peers that this run has seen alive, until their members are gone
}

func (s *syncer) round(ctx context.Context, problems *external.Problems) {
	for _, p := range s.peerings {
		p.read(ctx, problems)
	}
	if !slices.ContainsFunc(s.peerings, func(p *peering) bool { return p.state != absent }) {
		problems.Add(fmt.Errorf("neither kopf.dev nor zalando.org has %s %q; install Kopf's CRDs and create it", s.target.resource(), s.target.object()))
	}
	// While Tenure cannot be read, the entries are left to run out, as its members' leases are.
	agent, err := s.agent(ctx)
	if err == nil {
		err = s.copyPeersToTenure(ctx, problems)
	}
	if err == nil {
		err = s.copyActivityToKopf(ctx, agent, problems)
	}
	problems.Add(err)
}

func (s *syncer) agent(ctx context.Context) (*tenurev1.Agent, error) {
	ctx, cancel := context.WithTimeout(ctx, external.CallTimeout)
	defer cancel()
	agent, err := s.tenure.GetAgent(ctx, s.target.Agent)
	if err != nil && !errors.Is(err, agentclient.ErrNotFound) {
		return nil, fmt.Errorf("get the agent: %w", err)
	}
	switch mode := agent.GetMode(); mode {
	case tenurev1.Agent_SINGLE_ACTIVE:
		return agent, nil
	case tenurev1.Agent_MODE_UNSPECIFIED:
		// This cannot wait for the first peer: a member that came before it and named no mode would make the agent ALL_ACTIVE.
		return &tenurev1.Agent{Name: s.target.Agent, Freeze: agent.GetFreeze()}, s.roster.CreateAgent(ctx)
	default:
		return nil, fmt.Errorf("agent %q is %s, and Kopf peering needs SINGLE_ACTIVE; change its mode, or name another agent", s.target.Agent, mode)
	}
}

// copyPeersToTenure gives each live peer a member, and removes the members of those that have gone.
func (s *syncer) copyPeersToTenure(ctx context.Context, problems *external.Problems) error {
	members, err := s.roster.Read(ctx)
	if err != nil {
		return err
	}
	var objects []entries
	complete := true
	for _, p := range s.peerings {
		objects = append(objects, p.entries)
		complete = complete && p.state != unreadable
	}
	// Arrivals go first, so that no member is activated between one peer and the next.
	live := map[string]bool{}
	for _, p := range processes(objects, members, time.Now()) {
		live[p.Name] = true
		problems.Add(s.roster.Keep(ctx, p))
	}
	for name, m := range members {
		// A predecessor's member may stand for a peer in the object that cannot be read.
		if live[name] || !complete && !s.seen[name] && external.Live(m) {
			continue
		}
		if err := s.roster.Remove(ctx, m); err != nil {
			problems.Add(err)
			live[name] = true
		}
	}
	s.seen = live
	return nil
}

// copyActivityToKopf writes the entries that pause Kopf's peers as the server has decided, and confirms those pauses.
func (s *syncer) copyActivityToKopf(ctx context.Context, agent *tenurev1.Agent, problems *external.Problems) error {
	members, err := s.roster.Read(ctx)
	if err != nil {
		return err
	}
	now := time.Now()
	for _, p := range s.peerings {
		if p.state == present {
			p.write(ctx, changes(p.entries, agent, members, now), problems)
		}
	}
	for name, m := range members {
		// An entry that pauses the peer is all the confirmation there can be. With no cause left, none is coming.
		told := slices.ContainsFunc(s.peerings, func(p *peering) bool { return p.entries.pause(name, now) })
		if s.seen[name] && (told || isTie(name) || m.GetPausedBy() == "") {
			problems.Add(s.roster.ConfirmPause(ctx, m))
		}
	}
	return nil
}
