package engine

import (
	"context"
	"fmt"
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// GetAgent returns an agent.
func (e *Engine) GetAgent(ctx context.Context, name string) (*tenurev1.Agent, error) {
	snapshot, err := e.decider.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	agent := snapshot.Agent(name)
	if agent == nil {
		return nil, rules.NoSuchAgent(name)
	}
	return present.Agent(snapshot, agent, time.Now()), nil
}

// ListAgents returns one page of agents.
func (e *Engine) ListAgents(ctx context.Context, page read.Page) (agents []*tenurev1.Agent, next store.Key, err error) {
	snapshot, err := e.decider.Fresh(ctx)
	if err != nil {
		return nil, "", err
	}
	agents, next = read.Fill(page, func(yield func(store.Key, *tenurev1.Agent) bool) {
		for key, agent := range snapshot.Agents(page.After) {
			if !yield(key, present.Agent(snapshot, agent, time.Now())) {
				return
			}
		}
	})
	return agents, next, nil
}

// ApplyAgent creates an agent or replaces its settings. The etag may be empty.
func (e *Engine) ApplyAgent(ctx context.Context, settings *storev1.Agent, etag string, validateOnly bool) (*tenurev1.Agent, error) {
	var agent *storev1.Agent
	o := e.decider.One(ctx, func(tx *decide.Tx, now time.Time) (err error) {
		if err := checkAgentEtag(tx, settings.Name, etag); err != nil {
			return err
		}
		if err := rules.CheckAgentFormat(tx.Snapshot().Format(), settings); err != nil {
			return err
		}
		agent, err = rules.ApplyAgent(tx, settings, now)
		if err == nil && agent != tx.Agent(settings.Name) && !validateOnly {
			tx.PutAgent(agent)
		}
		return err
	})
	if o.Err != nil {
		return nil, o.Err
	}
	return present.Agent(o.Tx.Snapshot(), agent, time.Now()), nil
}

// SetFreeze freezes an agent or, if freeze is nil, resumes it. Its members have
// begun to pause or to work by the time that it returns.
func (e *Engine) SetFreeze(ctx context.Context, name string, freeze *storev1.Freeze) (*tenurev1.Agent, error) {
	var agent *storev1.Agent
	o := e.decider.One(ctx, func(tx *decide.Tx, _ time.Time) error {
		if agent = tx.Agent(name); agent == nil {
			return rules.NoSuchAgent(name)
		}
		if freeze != nil || agent.Freeze != nil {
			agent = rules.SetFreeze(agent, freeze)
			tx.PutAgent(agent)
		}
		return nil
	})
	if o.Err != nil {
		return nil, o.Err
	}
	snapshot, err := e.Arrange(ctx, name)
	if err != nil {
		return nil, err
	}
	return present.Agent(snapshot, agent, time.Now()), nil
}

// Arrange pauses and activates an agent's members until nothing is left to do for
// now. It returns a snapshot that is at least as new as the call.
func (e *Engine) Arrange(ctx context.Context, name string) (*store.Snapshot, error) {
	const perTransaction = 50 // each takes two of etcd's 128 guards
	for {
		o := e.decider.One(ctx, func(tx *decide.Tx, now time.Time) error {
			changed := rules.Arrange(tx.Agent(name), tx.Roster(name), tx.Snapshot(), now)
			for _, m := range changed[:min(len(changed), perTransaction)] {
				tx.PutMember(m)
			}
			if tx.Writes() {
				tx.Hurry()
			}
			return nil
		})
		if o.Err != nil {
			return nil, o.Err
		}
		if o.Revision == 0 {
			e.FollowRoster(ctx, name)
			return o.Tx.Snapshot(), nil
		}
	}
}

func checkAgentEtag(tx *decide.Tx, name, etag string) error {
	return rules.CheckEtag(etag, present.AgentEtag(tx.Snapshot(), tx.Agent(name)), fmt.Sprintf("agent %q", name))
}

// DeleteAgent removes an agent that is not in use. The etag may be empty.
func (e *Engine) DeleteAgent(ctx context.Context, name, etag string) error {
	return e.decider.One(ctx, func(tx *decide.Tx, now time.Time) error {
		agent := tx.Agent(name)
		if agent == nil {
			return rules.NoSuchAgent(name)
		}
		if err := checkAgentEtag(tx, name, etag); err != nil {
			return err
		}
		// These two guards fail the deletion if the agent gains a member, a claim or a policy meanwhile.
		tx.ReadReferences(name)
		tx.PolicySet()
		if err := rules.DeleteAgent(name, e.usesOf(tx.Snapshot(), name, now)); err != nil {
			return err
		}
		tx.DeleteAgent(name)
		return nil
	}).Err
}

func (e *Engine) usesOf(s *store.Snapshot, agent string, now time.Time) rules.Uses {
	if roster := s.Roster(agent); len(roster) > 0 {
		return rules.Uses{Member: roster[0].Name}
	}
	for _, p := range s.Policies("") {
		if p.Agent == agent {
			return rules.Uses{Policy: rules.NameOf(p)}
		}
	}
	for entry := range s.Entries(store.Query{Agent: agent}) {
		if r := e.records.Settled(s, entry, now); r.Agent == agent || rules.Successor(s, r.Record).GetAgent() == agent {
			return rules.Uses{Claim: &r.Object}
		}
	}
	return rules.Uses{}
}
