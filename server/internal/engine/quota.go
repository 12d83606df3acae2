package engine

import (
	"fmt"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store"
)

// Quotas limit what one agent can have. Zero means no limit.
type Quotas struct {
	// Claims limits what its members acquire, and not what operators and policies give it.
	// Calls that are under way together can each take the last places.
	Claims  int
	Members int
}

func overQuota(agent string, limit int, what, advice string) error {
	return &api.Error{Reason: api.ReasonQuotaExceeded, Agent: agent, Message: fmt.Sprintf(
		"agent %q has reached the limit of %d %s; %s, or have the limit raised", agent, limit, what, advice)}
}

func (e *Engine) checkMemberQuota(tx *store.Tx, agent string) error {
	if limit := e.quotas.Members; limit > 0 && len(tx.Roster(agent)) >= limit {
		return overQuota(agent, limit, "live members", "stop one")
	}
	return nil
}

// FreeSpaceAdvice ends every STORE_FULL.
const FreeSpaceAdvice = `release claims (sticky ones with "disown"), revoke those that have no holder, or forget objects, and try again half a minute later; ` +
	`or raise the quota, which is --data-quota-bytes for the embedded etcd; ` +
	`an etcd cluster may then need "etcdctl defrag" and "etcdctl alarm disarm"`

// room decides whether the records of one call fit.
type room struct {
	limit int
	space store.Space

	counted *store.Snapshot
	owned   int  // in that snapshot, and added since; a call acquires for one agent only
	exact   bool // owned leaves out the lapsed claims, which are counted only at the limit
}

func (e *Engine) room() *room { return &room{limit: e.quotas.Claims, space: e.store.Space()} }

// admit checks a record that a rule has changed, given the owner that it had.
func (m *room) admit(s *store.Snapshot, r record, formerOwner string) error {
	if r.revision == 0 && m.space.Tight() {
		return api.Errorf(api.ReasonStoreFull,
			"the store has used %d of its %d MiB, and keeps the rest for objects that it knows; %s",
			m.space.Used>>20, m.space.Quota>>20, FreeSpaceAdvice)
	}
	given := r.Policy != nil || r.Reason == tenurev1.Claim_TRANSFERRED
	if m.limit == 0 || r.Agent == "" || r.Agent == formerOwner || given {
		return nil
	}
	if m.counted != s {
		m.counted, m.owned, m.exact = s, s.ClaimCount(r.Agent), false
	}
	if m.owned >= m.limit && !m.exact {
		m.owned -= lapsedClaims(s, r.Agent)
		m.exact = true
	}
	if m.owned >= m.limit {
		return overQuota(r.Agent, m.limit, "claims", "release some")
	}
	m.owned++
	return nil
}
