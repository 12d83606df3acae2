package store

import (
	"fmt"
	"iter"

	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/commit"
	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/keys"
)

// Tx is one decision: what it read from a snapshot, and what it wants written.
// Reads do not see its own writes. It is not safe for concurrent use.
type Tx struct {
	snapshot *Snapshot
	txn      commit.Txn
	zone     string // the one whose policies it is guarded on, if any

	// Room for what most decisions on one object read and write.
	fewGuards [4]keys.Version
	fewWrites [1]commit.Write
}

// Begin starts a transaction that reads from s.
func (s *Snapshot) Begin() *Tx {
	tx := &Tx{snapshot: s}
	tx.txn = commit.Txn{Epoch: s.Epoch(), Revision: s.Revision, Guards: tx.fewGuards[:1], Writes: tx.fewWrites[:0]}
	// Every transaction is guarded on the Meta, so that nothing decided in one epoch commits in the next.
	tx.fewGuards[0] = keys.Version{Key: keys.Meta, Revision: s.tables.MetaRevision}
	return tx
}

// Snapshot returns what the transaction reads from. Reading that directly guards nothing.
func (tx *Tx) Snapshot() *Snapshot { return tx.snapshot }

// read guards the transaction on a key, as the snapshot has it.
func (tx *Tx) read(key string) {
	tx.txn.Guard(keys.Version{Key: key, Revision: tx.snapshot.revisionOf(key)})
}

// OnHold is [Snapshot.OnHold]. It needs no guard, since only a new epoch starts a restore hold.
func (tx *Tx) OnHold() bool { return tx.snapshot.OnHold() }

// Entry reads an object's record, which is nil if there is none.
func (tx *Tx) Entry(key Key) *Entry {
	e := tx.snapshot.Entry(key)
	read := keys.Version{Key: string(key)}
	if e != nil {
		read.Revision = e.Revision
	}
	tx.txn.Guard(read)
	return e
}

// Agent reads an agent, which is nil if there is none.
func (tx *Tx) Agent(name string) *storev1.Agent {
	tx.read(keys.Agent(name))
	return tx.snapshot.Agent(name)
}

// Member reads a member as [Snapshot.Member] does. A dead member stays dead, so
// only a live one needs guards. Its lease must still exist, whoever keeps it.
func (tx *Tx) Member(uid string) (member *storev1.Member, live bool) {
	row, _ := tx.snapshot.tables.MembersByUID.Get(uid)
	live = row.Live()
	if live {
		tx.txn.Guard(row.Lease)
		tx.txn.Guard(row.Record)
	}
	return row.Member, live
}

// MemberNamed reads the member that has or last had a name.
func (tx *Tx) MemberNamed(agent, name string) (member *storev1.Member, live bool) {
	tx.read(keys.Member(agent, name))
	member, _ = tx.snapshot.MemberNamed(agent, name)
	if member == nil {
		return nil, false
	}
	return tx.Member(member.GetUid())
}

// Roster reads an agent's live members. Its guard misses a member that dies meanwhile,
// so read with [Tx.Member] any that the decision needs alive.
func (tx *Tx) Roster(agent string) []*storev1.Member {
	tx.ReadReferences(agent)
	return tx.snapshot.Roster(agent)
}

// Refer notes that the transaction gives an agent a member or a claim, or changes one of its live members.
//
// Some decisions rest on what an agent does not have, as when it is deleted because it has no claims.
// A guard on the keys that were read cannot notice a key that is new. So whoever adds one also writes
// the agent's reference key, and such decisions read that key with [Tx.ReadReferences] or [Tx.Roster].
// Refer itself reads nothing, so two transactions that both call it do not fail each other.
func (tx *Tx) Refer(agent string) {
	tx.txn.Add(commit.Write{Key: keys.References(agent)})
}

// ReadReferences guards a decision that rests on what an agent does not have.
func (tx *Tx) ReadReferences(agent string) { tx.read(keys.References(agent)) }

// PutRecord writes an object's record.
func (tx *Tx) PutRecord(key Key, r *storev1.Record) { tx.put(string(key), r) }

// DeleteRecord removes an object's record.
func (tx *Tx) DeleteRecord(key Key) { tx.delete(string(key)) }

// PutAgent writes an agent.
func (tx *Tx) PutAgent(a *storev1.Agent) { tx.put(keys.Agent(a.GetName()), a) }

// DeleteAgent removes an agent, its placement and the records of its members.
func (tx *Tx) DeleteAgent(name string) {
	tx.delete(keys.Agent(name))
	tx.delete(keys.References(name))
	tx.delete(keys.Placement(name))
	tx.txn.Add(commit.Write{Kind: commit.DeletePrefix, Key: keys.MembersOf(name)})
	tx.txn.Alone = true
}

// AttachMember writes a member that has a new etcd lease, as format 1 needs, and the key that lives as long as that lease.
func (tx *Tx) AttachMember(m *storev1.Member) {
	tx.PutMember(m)
	tx.txn.Add(commit.Write{Key: keys.Lease(m.GetUid()), Lease: m.GetLeaseId()})
	tx.txn.Alone = true // a lease that has ended fails the whole etcd transaction
}

// PutMember writes a member's record.
func (tx *Tx) PutMember(m *storev1.Member) { tx.put(keys.Member(m.GetAgent(), m.GetName()), m) }

// DeleteMember removes a member's record, and makes it dead.
func (tx *Tx) DeleteMember(m *storev1.Member) {
	tx.delete(keys.Member(m.GetAgent(), m.GetName()))
	tx.delete(keys.Lease(m.GetUid()))
}

// Conflict reads a conflict, which is nil if there is none.
func (tx *Tx) Conflict(key Key) *storev1.Conflict {
	tx.read(string(key))
	conflict, _ := tx.snapshot.tables.Conflicts.Get(string(key))
	return conflict
}

// PutConflict writes a conflict.
func (tx *Tx) PutConflict(key Key, c *storev1.Conflict) { tx.put(string(key), c) }

// DeleteConflict removes a conflict.
func (tx *Tx) DeleteConflict(key Key) { tx.delete(string(key)) }

// Hurry lets the transaction pass those that wait to be grouped.
func (tx *Tx) Hurry() { tx.txn.Alone = true }

func (tx *Tx) put(key string, m proto.Message) {
	value, err := proto.Marshal(m)
	if err != nil {
		tx.txn.Err = fmt.Errorf("encode %q: %w", key, err)
	}
	tx.txn.Add(commit.Write{Key: key, Value: value})
}

func (tx *Tx) delete(key string) { tx.txn.Add(commit.Write{Kind: commit.Delete, Key: key}) }

// Full reports whether the transaction lacks room for another object and what deciding on it reads.
func (tx *Tx) Full() bool {
	const guardsPerObject = 16
	return len(tx.txn.Guards)+guardsPerObject > etcd.MaxTxnOps || tx.Size() > etcd.MaxTxnBytes/2
}

// Writes reports whether there is anything to commit.
func (tx *Tx) Writes() bool { return len(tx.txn.Writes) > 0 }

// Size returns the bytes that the transaction would store.
func (tx *Tx) Size() (bytes int) { return tx.txn.Size() }

// Reads yields the keys that the decision rests on.
func (tx *Tx) Reads() iter.Seq[Key] {
	return func(yield func(Key) bool) {
		for _, g := range tx.txn.Guards {
			if !yield(Key(g.Key)) {
				return
			}
		}
	}
}

// Stale reports whether a later snapshot shows a change to something that was read.
func (tx *Tx) Stale(later *Snapshot) bool { return later.outdates(&tx.txn) }
