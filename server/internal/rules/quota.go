package rules

import (
	"fmt"
	"iter"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// Quotas limit what one agent can have. Zero means no limit.
type Quotas struct {
	// Claims limits what its members acquire, and not what operators and policies give it.
	// Calls that are under way together can each take the last places.
	Claims  int
	Members int
}

// AdmitMember refuses a new member of an agent that has as many live ones as it may.
func (q Quotas) AdmitMember(v View, agent string) error {
	if q.Members > 0 && len(v.Roster(agent)) >= q.Members {
		return overQuota(agent, q.Members, "live members", "stop one")
	}
	return nil
}

func overQuota(agent string, limit int, what, advice string) error {
	return &api.Error{Reason: api.ReasonQuotaExceeded, Agent: agent, Message: fmt.Sprintf(
		"agent %q has reached the limit of %d %s; %s, or have the limit raised", agent, limit, what, advice)}
}

// StoredClaims are the claims at one revision, as they are stored. Values of the same revision must be equal.
type StoredClaims interface {
	View
	// ClaimCount returns how many records name an agent as their owner or successor.
	ClaimCount(agent string) int
	// Holders yields the uid of every member, live or not, that a record names as its holder.
	Holders() iter.Seq[string]
	// HeldBy yields the records that name a member as their holder.
	HeldBy(uid string) iter.Seq[storeinfo.Summary]
}

// Admission decides whether the records that one call changes fit the store, and their
// agent's quota. A call acquires for one agent only, so one count is enough.
type Admission struct {
	Quotas Quotas
	Space  storeinfo.Space

	counted       StoredClaims
	owned         int  // in counted, and admitted since
	withoutLapsed bool // owned leaves out the lapsed claims, which are counted only at the limit
}

// Admit checks a record that a rule has changed, given the owner that it had and whether it has ever been stored.
func (a *Admission) Admit(claims StoredClaims, r Record, formerOwner string, known bool) error {
	if !known && storeinfo.Tight(a.Space) {
		return api.Errorf(api.ReasonStoreFull,
			"the store has used %d of its %d MiB, and keeps the rest for objects that it knows; %s",
			a.Space.Used>>20, a.Space.Quota>>20, FreeSpaceAdvice)
	}
	limit := a.Quotas.Claims
	given := r.Policy != nil || r.Reason == tenurev1.Claim_TRANSFERRED
	if limit == 0 || r.Agent == "" || r.Agent == formerOwner || given {
		return nil
	}
	if a.counted != claims { // The call is deciding again, at a later revision.
		a.counted = claims
		a.owned = claims.ClaimCount(r.Agent)
		a.withoutLapsed = false
	}
	if a.owned >= limit && !a.withoutLapsed {
		a.owned -= lapsedClaims(claims, r.Agent)
		a.withoutLapsed = true
	}
	if a.owned >= limit {
		return overQuota(r.Agent, limit, "claims", "release some")
	}
	a.owned++
	return nil
}

// lapsedClaims counts the stored records that name an agent, though it lost them when
// their holder died or was paused. The lapse of many claims takes a while to be stored.
func lapsedClaims(claims StoredClaims, agent string) (count int) {
	for uid := range claims.Holders() {
		if !HoldsHaveEnded(claims, uid) {
			continue
		}
		for claim := range claims.HeldBy(uid) {
			if claim.Agent != agent {
				break // A member holds for one agent only.
			}
			if !outlivesHold(claim) {
				count++
			}
		}
	}
	return count
}

// outlivesHold reports whether a claim stays with its agent when the hold ends.
func outlivesHold(claim storeinfo.Summary) bool {
	if claim.Successor != "" {
		return claim.Successor == claim.Agent
	}
	return storeinfo.Durable(claim)
}
