package store

import (
	"iter"
	"sync"
	"time"

	"github.com/tidwall/btree"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/commit"
	"github.com/tenure-cp/tenure/store/internal/keys"
	"github.com/tenure-cp/tenure/store/internal/tables"
)

// Snapshot is the whole store at one revision. It never changes, so it is safe for
// concurrent use. The agents and members that it returns are shared: clone one
// before changing it.
type Snapshot struct {
	Revision int64
	// RosterRevision is that of the last change to an agent or a member.
	RosterRevision int64
	// SlotRevision is no earlier than the last end of a slot.
	SlotRevision int64

	tables  tables.Tables
	objects objectIndex
	largest struct{ entry, config int } // in bytes, since the store was loaded
	rosters *sync.Map                   // by agent, filled on demand, and shared until RosterRevision changes
}

// LargestRecord returns a size in bytes that no record exceeds, together with its policy's config.
func (s *Snapshot) LargestRecord() int { return s.largest.entry + s.largest.config }

// Epoch tells this store's revisions from those of any other.
func (s *Snapshot) Epoch() uint64 { return s.tables.Meta.GetEpoch() }

// OnHold reports whether the restore hold is on, because members of an earlier epoch may still be working.
func (s *Snapshot) OnHold() bool { return s.revisionOf(keys.RestoreHold) != 0 }

// Agent returns an agent, or nil.
func (s *Snapshot) Agent(name string) *storev1.Agent {
	agent, _ := s.tables.Agents.Get(keys.Agent(name))
	return agent
}

// Agents yields the agents whose keys come after the given one.
func (s *Snapshot) Agents(after Key) iter.Seq2[Key, *storev1.Agent] {
	return scan(s.tables.Agents, keys.AgentDir, after)
}

// Member returns a member's record, or nil, and whether its lease is alive.
func (s *Snapshot) Member(uid string) (member *storev1.Member, live bool) {
	row, _ := s.tables.MembersByUID.Get(uid)
	return row.Member, row.Live()
}

// MemberNamed returns the member that has or last had a name, and whether its lease is alive.
func (s *Snapshot) MemberNamed(agent, name string) (member *storev1.Member, live bool) {
	member, _ = s.tables.Members.Get(keys.Member(agent, name))
	return member, s.Live(member.GetUid())
}

// Members yields the members, live or not, whose keys come after the given one.
// An empty agent means any.
func (s *Snapshot) Members(agent string, after Key) iter.Seq2[Key, *storev1.Member] {
	if agent == "" {
		return scan(s.tables.Members, keys.MemberDir, after)
	}
	return scan(s.tables.Members, keys.MembersOf(agent), after)
}

// Roster returns an agent's live members, in order of name.
func (s *Snapshot) Roster(agent string) []*storev1.Member {
	if known, ok := s.rosters.Load(agent); ok {
		return known.([]*storev1.Member)
	}
	var roster []*storev1.Member
	for _, m := range s.Members(agent, "") {
		if s.Live(m.GetUid()) {
			roster = append(roster, m)
		}
	}
	s.rosters.Store(agent, roster)
	return roster
}

// RosterVersion changes whenever an agent or its [Snapshot.Roster] does.
type RosterVersion struct {
	agent, references int64
	live              int
}

// RosterVersion returns the version of an agent's roster.
func (s *Snapshot) RosterVersion(agent string) RosterVersion {
	return RosterVersion{
		agent:      s.revisionOf(keys.Agent(agent)),
		references: s.revisionOf(keys.References(agent)),
		live:       len(s.Roster(agent)),
	}
}

// ActivitySince returns when this replica saw a member's activity change, which is after it did.
func (s *Snapshot) ActivitySince(uid string) time.Time {
	row, _ := s.tables.MembersByUID.Get(uid)
	return row.Since
}

// SpellOutMember does for a member's tokens what [Snapshot.SpellOut] does for a record's.
func (s *Snapshot) SpellOutMember(m *storev1.Member, revision int64) {
	s.tables.SpellOutMember(m, revision)
}

// Conflicts yields the conflicts whose keys come after the given one.
func (s *Snapshot) Conflicts(after Key) iter.Seq2[Key, *storev1.Conflict] {
	return scan(s.tables.Conflicts, keys.ConflictDir, after)
}

// ConflictCount returns how many conflicts are stored.
func (s *Snapshot) ConflictCount() int { return s.tables.Conflicts.Len() }

// Live reports whether a member's lease is alive.
func (s *Snapshot) Live(uid string) bool {
	_, live := s.Member(uid)
	return live
}

// revisionOf returns the revision that last wrote key, or 0 if it does not exist.
func (s *Snapshot) revisionOf(key string) int64 {
	if !keys.In(keys.ObjectDir, key) {
		return s.tables.RevisionOf(key)
	}
	if e := s.Entry(Key(key)); e != nil {
		return e.Revision
	}
	return 0
}

// outdates reports whether s is later than what a transaction read, and shows a change to it.
func (s *Snapshot) outdates(txn *commit.Txn) bool {
	if s.Epoch() != txn.Epoch {
		return true
	}
	if s.Revision <= txn.Revision {
		return false
	}
	for _, read := range txn.Guards {
		if !read.Matches(s.revisionOf(read.Key)) {
			return true
		}
	}
	return false
}

func scan[V any](table *btree.Map[string, V], dir string, after Key) iter.Seq2[Key, V] {
	return func(yield func(Key, V) bool) {
		table.Ascend(keys.FirstAfter(dir, string(after)), func(key string, value V) bool {
			return keys.In(dir, key) && yield(Key(key), value)
		})
	}
}
