// Package tables keeps the decoded value of every key but the objects'. There are
// few of those, and most decisions read some, so they are decoded once as they arrive.
package tables

import (
	"time"

	"github.com/tidwall/btree"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store/internal/index"
	"github.com/tenure-cp/tenure/store/internal/keys"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// Tables has one table for each kind of key. Only [Tables.Apply] changes them.
type Tables struct {
	Meta         *storev1.Meta
	MetaRevision int64
	PolicySet    *storev1.PolicySet

	Revisions  *btree.Map[string, int64] // of every key, whether or not this release knows its kind
	Agents     *btree.Map[string, *storev1.Agent]
	Placements *btree.Map[string, *storev1.Placement]
	Members    *btree.Map[string, *storev1.Member]
	Conflicts  *btree.Map[string, *storev1.Conflict]
	Policies   *btree.Map[string, *storev1.Policy]
	Configs    *btree.Map[string, []byte]
	Rollouts   *btree.Map[string, *storev1.Rollouts]
	Candidates *btree.Map[string, *storev1.Candidate]
	Queues     *Queues

	// These are by uid or ID, and not by key.
	MembersByUID *btree.Map[string, MemberRow]
	Leases       *btree.Map[string, storeinfo.Lease]
	Replicas     *btree.Map[string, storeinfo.Replica]
}

// MemberRow joins a member's two keys, so that a decision needs one look-up for both.
type MemberRow struct {
	Member *storev1.Member
	Record keys.Version
	Lease  keys.Version // at AnyRevision if it exists, so that a change of keepers fails no decision
	Since  time.Time    // when this replica saw its activity change, on the monotonic clock
}

// Live reports whether the member's lease is alive.
func (r *MemberRow) Live() bool { return r.Lease.Revision != 0 }

// New returns empty tables.
func New() Tables {
	return Tables{
		Revisions:    btree.NewMap[string, int64](index.Degree),
		Agents:       btree.NewMap[string, *storev1.Agent](index.Degree),
		Placements:   btree.NewMap[string, *storev1.Placement](index.Degree),
		Members:      btree.NewMap[string, *storev1.Member](index.Degree),
		Conflicts:    btree.NewMap[string, *storev1.Conflict](index.Degree),
		Policies:     btree.NewMap[string, *storev1.Policy](index.Degree),
		Configs:      btree.NewMap[string, []byte](index.Degree),
		Rollouts:     btree.NewMap[string, *storev1.Rollouts](index.Degree),
		Candidates:   btree.NewMap[string, *storev1.Candidate](index.Degree),
		Queues:       newQueues(),
		MembersByUID: btree.NewMap[string, MemberRow](index.Degree),
		Leases:       btree.NewMap[string, storeinfo.Lease](index.Degree),
		Replicas:     btree.NewMap[string, storeinfo.Replica](index.Degree),
	}
}

// Freeze returns, in constant time, a copy that later changes do not affect.
func (t *Tables) Freeze() Tables {
	return Tables{
		Meta:         t.Meta,
		MetaRevision: t.MetaRevision,
		PolicySet:    t.PolicySet,
		Revisions:    t.Revisions.Copy(),
		Agents:       t.Agents.Copy(),
		Placements:   t.Placements.Copy(),
		Members:      t.Members.Copy(),
		Conflicts:    t.Conflicts.Copy(),
		Policies:     t.Policies.Copy(),
		Configs:      t.Configs.Copy(),
		Rollouts:     t.Rollouts.Copy(),
		Candidates:   t.Candidates.Copy(),
		Queues:       t.Queues.freeze(),
		MembersByUID: t.MembersByUID.Copy(),
		Leases:       t.Leases.Copy(),
		Replicas:     t.Replicas.Copy(),
	}
}

// RevisionOf returns the revision that last wrote a key, or 0 if it does not exist.
func (t *Tables) RevisionOf(key string) int64 {
	revision, _ := t.Revisions.Get(key)
	return revision
}

// Token returns the token of a grant made at revision.
func (t *Tables) Token(revision int64) int64 { return t.Meta.GetTokenBase() + revision }

// SpellOutMember fills in the tokens that were stored as 0. A write cannot know its own
// revision, so 0 stands for the token of the revision that stored it.
func (t *Tables) SpellOutMember(m *storev1.Member, revision int64) {
	if m.Seniority == 0 {
		m.Seniority = t.Token(revision)
	}
	if m.Activity == tenurev1.Member_ACTIVE && m.ActiveToken == 0 {
		m.ActiveToken = t.Token(revision)
	}
}

// LongestTTL returns the longest TTL of any member that has a record.
func (t *Tables) LongestTTL() time.Duration {
	var seconds int64
	t.Members.Scan(func(_ string, m *storev1.Member) bool {
		seconds = max(seconds, m.GetTtlSeconds())
		return true
	})
	return time.Duration(seconds) * time.Second
}
