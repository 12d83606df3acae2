// Package policies keeps Tenure's policies in step with a cluster's Policy or ClusterPolicy resources.
//
// Each round compares a full list of the resources with the policies of the cluster's own set. The server
// refuses to replace a policy from outside that set. A round that cannot read both sides changes nothing.
package policies

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/policysteps"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	// refreshInterval is how often counts are read again, and an edit made in Tenure is undone.
	refreshInterval = 10 * time.Second
	// gatherTime lets resources that are applied one after another take effect together.
	gatherTime = 500 * time.Millisecond
	// statusTime is how long a round writes statuses, so that very many of them keep no change waiting.
	statusTime = 2 * time.Second
	// retryInterval is how long a refusal stands for a resource that has not changed. Each try is a line in the audit log.
	retryInterval = time.Minute
	// refillTime is how long a new definition gets to have its resources put back, before their absence counts.
	refillTime = 10 * time.Minute
)

// Config says what to keep in step.
type Config struct {
	Kind    Kind
	Cluster string // the cluster's name in Tenure
	Kube    dynamic.Interface
	Tenure  *agentclient.Client
	Logger  *slog.Logger
}

// Sync keeps one kind in step.
type Sync struct {
	Config
	refusals map[attempt]refusal
	// seenUnder has the definition under which each policy's resource was last seen.
	seenUnder map[api.PolicyName]types.UID
}

// attempt is one spec of one resource, or the deletion of a policy.
type attempt struct {
	uid        types.UID
	generation int64
	deletion   api.PolicyName
}

type refusal struct {
	err error
	at  time.Time
}

// NewSync starts nothing.
func NewSync(config Config) *Sync {
	return &Sync{Config: config, refusals: map[attempt]refusal{}}
}

// Run works until ctx ends or a round fails, and may then be called again. It calls inStep after each round.
func (s *Sync) Run(ctx context.Context, inStep func()) error {
	for {
		began := time.Now()
		version, err := s.round(ctx)
		if err != nil {
			return err
		}
		inStep()
		// Very many resources make a round dear, so the rests grow with it.
		took := time.Since(began)
		if err := s.awaitChange(ctx, version, max(refreshInterval, 10*took)); err != nil {
			return err
		}
		select {
		case <-time.After(max(gatherTime, took/4)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// round returns the version of the resources that it has acted on.
func (s *Sync) round(ctx context.Context) (version string, err error) {
	stored, err := s.storedPolicies(ctx)
	if err != nil {
		return "", err
	}
	listed, err := s.read(ctx)
	if err != nil {
		return "", err
	}
	maps.DeleteFunc(s.refusals, func(_ attempt, r refusal) bool { return time.Since(r.at) > retryInterval })
	changed, err := s.store(ctx, append(s.changes(listed.resources, stored), s.deletions(listed, stored)...))
	if err == nil && changed {
		stored, err = s.storedPolicies(ctx)
	}
	if err != nil {
		return "", err
	}
	began := time.Now()
	for _, r := range listed.resources {
		next := r.nextStatus(s.Cluster, stored[r.storedName(s.Cluster)], s.refusals[attemptOf(r)].err)
		if reflect.DeepEqual(r.Status, next) {
			continue
		}
		if err := s.writeStatus(ctx, r, next); err != nil {
			return "", err
		}
		if time.Since(began) > statusTime {
			break // Those writes start the next round.
		}
	}
	return listed.version, nil
}

func attemptOf(r *resource) attempt { return attempt{uid: r.UID, generation: r.Generation} }

type policiesByName = map[api.PolicyName]*tenurev1.Policy

func (s *Sync) storedPolicies(ctx context.Context) (policiesByName, error) {
	stored, set := policiesByName{}, setOf(s.Cluster)
	for p, err := range s.Tenure.ListPolicies(ctx, agentclient.PolicyFilter{Set: set}) {
		if err != nil {
			return nil, fmt.Errorf("list Tenure's policies: %w", err)
		}
		if p.GetSet() == set && s.Kind.covers(p) {
			stored[nameOf(p)] = p
		}
	}
	return stored, nil
}

// deletions returns those of the stored policies that have lost their resource.
//
// A definition that is installed again starts empty, which does not mean that the policies are unwanted. So a policy from
// before the definition waits until the resources have had time to return, unless its own was seen to come and go.
func (s *Sync) deletions(listed listing, stored policiesByName) (deletions []change) {
	uid, installed := listed.definition.GetUID(), listed.definition.GetCreationTimestamp().Add(time.Second) // It is in whole seconds.
	seenUnder := map[api.PolicyName]types.UID{}
	for _, r := range listed.resources {
		seenUnder[r.storedName(s.Cluster)] = uid
	}
	for name, p := range stored {
		if seenUnder[name] != "" {
			continue
		}
		seenUnder[name] = s.seenUnder[name]
		if seenUnder[name] == uid || p.GetCreateTime().AsTime().After(installed) || time.Since(installed) > refillTime {
			deletions = append(deletions, change{attempt{deletion: name}, policysteps.Edit{Policy: p, Delete: true}})
		}
	}
	s.seenUnder = seenUnder
	return deletions
}

// change is a spec that is not what is stored, or a policy that has no resource.
type change struct {
	attempt attempt
	edit    policysteps.Edit
}

func (s *Sync) changes(resources []*resource, stored policiesByName) (changes []change) {
	for _, r := range resources {
		wanted, err := r.policy(s.Cluster)
		switch {
		case err != nil:
			s.refusals[attemptOf(r)] = refusal{err, time.Now()}
		case isStored(wanted, stored[nameOf(wanted)]):
			delete(s.refusals, attemptOf(r))
		default:
			changes = append(changes, change{attemptOf(r), policysteps.Edit{Policy: wanted, Origin: "spec"}})
		}
	}
	return changes
}

// store makes changes take effect together, but for those that the server refuses, or did a moment ago.
func (s *Sync) store(ctx context.Context, changes []change) (changed bool, err error) {
	changes = slices.DeleteFunc(changes, func(c change) bool { return s.refusals[c.attempt].err != nil })
	planner := policysteps.Planner{Client: s.Tenure, NoAdoption: true}
	plan := func() ([]policysteps.Step, error) {
		var edits []policysteps.Edit
		for _, c := range changes {
			edits = append(edits, c.edit)
		}
		steps, _, err := planner.Plan(ctx, edits)
		return steps, err
	}
	steps, err := plan()
	if refusalReasons[api.ReasonOf(err)] != "" {
		changes = slices.DeleteFunc(changes, func(c change) bool { return s.isRefused(ctx, planner, c) })
		steps, err = plan()
	}
	if err != nil {
		return false, fmt.Errorf("check the policies: %w", err)
	}
	for _, step := range steps {
		if _, err := planner.Store(ctx, step); err != nil {
			return false, fmt.Errorf("store the policies: %w", err)
		}
		for _, edit := range step.Edits {
			s.Logger.InfoContext(ctx, "changed a policy to match the cluster", "policy", nameOf(edit.Policy).String(), "deleted", edit.Delete)
		}
	}
	return len(steps) > 0, nil
}

// isRefused tries one change by itself, and notes why the server refuses it, if it does.
func (s *Sync) isRefused(ctx context.Context, planner policysteps.Planner, c change) bool {
	_, _, err := planner.Plan(ctx, []policysteps.Edit{c.edit})
	if refusalReasons[api.ReasonOf(err)] == "" {
		return false
	}
	s.refusals[c.attempt] = refusal{err, time.Now()}
	s.Logger.WarnContext(ctx, "Tenure refuses a change to this policy; leaving it out", "policy", nameOf(c.edit.Policy).String(), "error", err)
	return true
}
