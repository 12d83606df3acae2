package store

import (
	"iter"
	"slices"
	"strings"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/commit"
	"github.com/tenure-cp/tenure/store/internal/keys"
)

// PolicySet returns the version of the policies, and the work that is left from their changes.
func (s *Snapshot) PolicySet() *storev1.PolicySet { return s.tables.PolicySet }

// Policy returns a policy, or nil.
func (s *Snapshot) Policy(name api.PolicyName) *storev1.Policy {
	p, _ := s.tables.Policies.Get(keys.Policy(name))
	return p
}

// Policies yields the policies whose keys come after the given one.
func (s *Snapshot) Policies(after Key) iter.Seq2[Key, *storev1.Policy] {
	return scan(s.tables.Policies, keys.PolicyDir, after)
}

// Config returns a policy's config, or nil.
func (s *Snapshot) Config(id string) []byte {
	config, _ := s.tables.Configs.Get(keys.Config(id))
	return config
}

// ConfigIDs yields the ID of every stored config.
func (s *Snapshot) ConfigIDs() iter.Seq[string] {
	return func(yield func(string) bool) {
		s.tables.Configs.Scan(func(key string, _ []byte) bool { return yield(strings.TrimPrefix(key, keys.ConfigDir)) })
	}
}

// PolicySet reads the version of the policies, which guards a decision on any of them.
func (tx *Tx) PolicySet() *storev1.PolicySet {
	tx.read(keys.PolicySet)
	return tx.snapshot.tables.PolicySet
}

// ReadPoliciesFor guards a decision on the policies that could match an object, and on few others.
//
// A change of policy writes the key of every zone that its old or new selectors reach, and this reads the object's own.
// A transaction that spans zones reads the version of all policies instead, since etcd takes only so many guards.
// So does one in format 1, in which a replica may not write the zones.
func (tx *Tx) ReadPoliciesFor(object api.Object) {
	object = object.Canonical()
	zone := keys.Zone(object.Group, object.Kind, object.Namespace)
	if !tx.snapshot.hasZones() || tx.zone != "" && tx.zone != zone {
		tx.PolicySet()
		return
	}
	tx.zone = zone
	tx.read(zone)
}

func (s *Snapshot) hasZones() bool { return s.Format() >= 2 }

// putZones writes the zones that the latest change in a policy set reaches.
func (tx *Tx) putZones(set *storev1.PolicySet) {
	var zones []string
	for _, r := range set.GetUnmatched() {
		switch {
		case r.Version <= tx.snapshot.PolicySet().GetVersion():
		case r.Namespace == "":
			zones = append(zones, keys.Zones(r.Group, r.Kind)...)
		default:
			zones = append(zones, keys.Zone(r.Group, r.Kind, r.Namespace))
		}
	}
	slices.Sort(zones)
	for _, zone := range slices.Compact(zones) {
		tx.txn.Add(commit.Write{Key: zone})
	}
}

// PutPolicySet writes the version of the policies. Every write of a policy must come with it, and with its regions.
func (tx *Tx) PutPolicySet(set *storev1.PolicySet) {
	tx.put(keys.PolicySet, set)
	if tx.snapshot.hasZones() {
		tx.putZones(set)
	}
	tx.txn.Alone = true // it fails the guards of any group that it could join
}

// PutPolicy writes a policy.
func (tx *Tx) PutPolicy(p *storev1.Policy) {
	tx.put(keys.Policy(api.PolicyName{Namespace: p.GetNamespace(), Name: p.GetName()}), p)
}

// DeletePolicy removes a policy and its rollouts.
func (tx *Tx) DeletePolicy(name api.PolicyName) {
	tx.delete(keys.Policy(name))
	tx.delete(keys.Rollouts(name))
}

// PutConfig writes a policy's config.
func (tx *Tx) PutConfig(id string, config []byte) {
	tx.txn.Add(commit.Write{Key: keys.Config(id), Value: config})
}

// DeleteConfig removes a policy's config.
func (tx *Tx) DeleteConfig(id string) { tx.delete(keys.Config(id)) }

// Rollouts reads a policy's latest activations, which are nil if there are none.
func (tx *Tx) Rollouts(name api.PolicyName) *storev1.Rollouts {
	key := keys.Rollouts(name)
	tx.read(key)
	rollouts, _ := tx.snapshot.tables.Rollouts.Get(key)
	return rollouts
}

// PutRollouts writes a policy's latest activations.
func (tx *Tx) PutRollouts(name api.PolicyName, r *storev1.Rollouts) {
	tx.put(keys.Rollouts(name), r)
}
