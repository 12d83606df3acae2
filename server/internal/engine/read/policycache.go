package read

import (
	"sync"
	"sync/atomic"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// policyCache keeps the index of the last few versions of the policies. Slow readers still use older ones.
type policyCache struct {
	building sync.Mutex
	recent   [4]atomic.Pointer[indexedPolicies] // by version
	newest   *rules.Policies
}

type indexedPolicies struct {
	epoch    uint64
	version  int64
	policies *rules.Policies
}

// at returns a snapshot's policies.
func (c *policyCache) at(s *store.Snapshot) *rules.Policies {
	version := s.PolicySet().GetVersion()
	if version == 0 {
		return nil
	}
	slot := &c.recent[version%int64(len(c.recent))]
	fits := func(known *indexedPolicies) bool {
		return known != nil && known.version == version && known.epoch == s.Epoch()
	}
	if known := slot.Load(); fits(known) {
		return known.policies
	}
	c.building.Lock()
	defer c.building.Unlock()
	if known := slot.Load(); fits(known) {
		return known.policies
	}

	// Snapshots share the policies that have not changed, so only the others are indexed again.
	var put []*storev1.Policy
	var remove []api.PolicyName
	for _, p := range s.Policies("") {
		if c.newest.Get(rules.NameOf(p)) != p {
			put = append(put, p)
		}
	}
	for p := range c.newest.All() {
		if name := rules.NameOf(p); s.Policy(name) == nil {
			remove = append(remove, name)
		}
	}
	c.newest = c.newest.With(put, remove)
	slot.Store(&indexedPolicies{s.Epoch(), version, c.newest})
	return c.newest
}
