package present

import (
	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Policies presents the policies of one snapshot. It counts the objects of all of them once.
type Policies struct {
	snapshot *store.Snapshot
	counts   map[api.PolicyName][]store.Count
}

// NewPolicies counts the objects that each of a snapshot's policies owns.
func NewPolicies(s *store.Snapshot) Policies {
	counts := map[api.PolicyName][]store.Count{}
	for _, count := range s.Tally() {
		if count.Policy.Name != "" {
			counts[count.Policy] = append(counts[count.Policy], count)
		}
	}
	return Policies{s, counts}
}

// Status says how far a policy has got.
func (pp Policies) Status(p *storev1.Policy) *tenurev1.Policy_Status {
	status := &tenurev1.Policy_Status{ObservedGeneration: rules.ObservedGeneration(pp.snapshot.PolicySet(), p)}
	for _, count := range pp.counts[rules.NameOf(p)] {
		status.Owned += int64(count.Records)
		if rules.Pending(count.Summary, p) {
			status.Pending += int64(count.Records)
		}
	}
	return status
}

// Policy presents a policy with its config.
func (pp Policies) Policy(p *storev1.Policy, config []byte) *tenurev1.Policy {
	return &tenurev1.Policy{
		Namespace:  p.Namespace,
		Name:       p.Name,
		Agent:      p.Agent,
		Selectors:  p.Selectors,
		Priority:   p.Priority,
		Preemption: p.Preemption,
		Activation: p.Activation,
		Config:     encodedConfig(config),
		Etag:       Etag(pp.snapshot, p.Version),
		Generation: p.Generation,
		Status:     pp.Status(p),
		CreateTime: timestamp(p.CreateTime),
		Set:        p.Set,
	}
}
