package decide

import (
	"iter"
	"slices"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// Tx is what a decision reads and writes through. It is a [store.Tx] that writes an agent's
// reference key whenever that is needed, and offers no way to store a record or a member without it.
//
// etcd can guard a key, but not the absence of keys that are yet to be made. So a decision that rests on all that an
// agent has, such as deleting it or choosing among its members, guards the agent's reference key instead. Any write
// that could make such a decision wrong must write that key too, unless another guard already keeps the two apart.
type Tx struct {
	passedOn
	inner   *store.Tx
	decider *Decider

	live     [3]*storev1.Member // the first live members of different agents that were read, and so are guarded
	referred []string           // the agents whose reference key is written, since etcd refuses a second put

	needsFresh, handsOn bool
}

// passedOn are the methods of [store.Tx] that cannot give an agent a claim or change its roster.
type passedOn interface {
	Snapshot() *store.Snapshot
	OnHold() bool
	Entry(key store.Key) *store.Entry
	Agent(name string) *storev1.Agent
	MemberNamed(agent, name string) (member *storev1.Member, live bool)
	Roster(agent string) []*storev1.Member
	Placement(agent string) *storev1.Placement
	KeyHolders(agent, shardKey string, except api.Object) []string
	Queue(object api.Object, agent string) iter.Seq[storeinfo.Waiter]
	Waiter(object api.Object, id string) (storeinfo.Waiter, bool)
	Slots(object api.Object) iter.Seq[storeinfo.Slot]
	ReadReferences(agent string)
	Lease(uid string) storeinfo.Lease
	Replica(id string) storeinfo.Replica
	Conflict(key store.Key) *storev1.Conflict
	PolicySet() *storev1.PolicySet
	ReadPoliciesFor(object api.Object)
	Rollouts(name api.PolicyName) *storev1.Rollouts

	DeleteRecord(key store.Key)
	PutAgent(a *storev1.Agent)
	DeleteAgent(name string)
	PutPlacement(agent string, p *storev1.Placement)
	DeleteMember(m *storev1.Member)
	PutWaiter(object api.Object, id string, w *storev1.Waiter)
	DeleteWaiter(object api.Object, id string)
	PutLease(uid string, keepers []string)
	PutReplica(id string, r *storev1.Replica)
	DeleteReplica(id string)
	PutConflict(key store.Key, c *storev1.Conflict)
	DeleteConflict(key store.Key)
	PutPolicySet(set *storev1.PolicySet)
	PutPolicy(p *storev1.Policy)
	DeletePolicy(name api.PolicyName)
	PutConfig(id string, config []byte)
	DeleteConfig(id string)
	PutRollouts(name api.PolicyName, r *storev1.Rollouts)

	Hurry()
	Full() bool
	Writes() bool
	Size() int
	Reads() iter.Seq[store.Key]
	Stale(later *store.Snapshot) bool
}

func (d *Decider) begin(s *store.Snapshot) Tx {
	inner := s.Begin()
	return Tx{passedOn: inner, inner: inner, decider: d}
}

// DryRun returns a transaction on the same snapshot that is never committed.
func (tx *Tx) DryRun() *Tx { return new(tx.decider.begin(tx.Snapshot())) }

// RequireFresh has the decision made on a snapshot that is at least as new as its call. It is for a write that rests on more than its guards.
func (tx *Tx) RequireFresh() { tx.needsFresh = true }

// HandOnIfFree has [Tx.Save] grant a record that it leaves FREE to the next waiter, as [rules.HandToNext] does.
func (tx *Tx) HandOnIfFree() { tx.handsOn = true }

// Member is [store.Tx.Member].
func (tx *Tx) Member(uid string) (member *storev1.Member, live bool) {
	member, live = tx.inner.Member(uid)
	if live && !tx.guardsMemberOf(member.GetAgent()) {
		// Without a free slot the member goes unnoticed, which at worst costs a needless write.
		if free := slices.Index(tx.live[:], nil); free >= 0 {
			tx.live[free] = member
		}
	}
	return member, live
}

func (tx *Tx) guardsMemberOf(agent string) bool {
	return slices.ContainsFunc(tx.live[:], func(m *storev1.Member) bool { return m.GetAgent() == agent })
}

// Load returns an object's record as it stands, and guards the transaction on all that went into it.
func (tx *Tx) Load(object api.Object, now time.Time) read.Record {
	return tx.decider.Records.Load(tx.inner, object, now)
}

// Save writes a record that was loaded, with what follows from the change that was made to it.
func (tx *Tx) Save(r read.Record, now time.Time) {
	rules.Settle(tx, r.Record, now)
	rules.Place(tx, r.Record, now)
	if r.Revision != 0 && rules.DeleteInstead(r.Record, tx.decider.Store.Space()) && (r.Object.Slot != 0 || !rules.HasSlotsTaken(tx, r.Object)) {
		tx.inner.DeleteRecord(r.Key)
		return
	}
	if tx.handsOn && tx.Snapshot().QueueLength(r.Object) > 0 {
		tx.handOn(r, now)
	}
	rules.TimeReservation(r.Record, now)
	r.UnchangedSince = 0
	tx.inner.PutRecord(r.Key, r.Record.Record)
	if r.Object.Slot != 0 && r.HolderUid != "" && r.Token == 0 {
		tx.Touch(tx.Load(r.Object.Whole(), now), now) // so that every other grant of the object or its slots is decided again
	}

	// The record is compared with how it read, and not with how it was stored. An agent whose
	// claim has lapsed can be deleted, though the stored record still names it.
	gained := r.Parties().NewSince(r.Loaded)
	if gained.Owner != "" && r.Policy != nil {
		tx.ReadPoliciesFor(r.Object) // An agent cannot be deleted while a policy names it.
	} else {
		tx.preventDeletion(gained.Owner)
	}
	tx.preventDeletion(gained.Successor)
}

// Touch writes a record that was loaded and not changed. That fails every other decision that has read it.
func (tx *Tx) Touch(r read.Record, now time.Time) {
	if r.Revision == 0 || r.Unstored {
		tx.Save(r, now)
		return
	}
	r.UnchangedSince = r.ChangedAt()
	tx.inner.PutRecord(r.Key, r.Record.Record)
}

func (tx *Tx) handOn(r read.Record, now time.Time) {
	limit := tx.decider.Quotas.Claims
	hasRoom := func(agent string) bool { return limit == 0 || tx.Snapshot().ClaimCount(agent) < limit }
	if w, granted := rules.HandToNext(tx, r.Record, hasRoom, now); granted {
		tx.Waiter(r.Object, w.ID) // A call that has left gets nothing.
		tx.DeleteWaiter(r.Object, w.ID)
	}
}

// preventDeletion makes sure that this transaction and a deletion of the agent do not both commit.
// An agent with a live member cannot be deleted, so a guard on one is enough. That spares an acquire any other write.
func (tx *Tx) preventDeletion(agent string) {
	if agent == "" || tx.guardsMemberOf(agent) {
		return
	}
	tx.Agent(agent) // fails this transaction if the deletion is first
	tx.refer(agent) // fails the deletion if this is first
}

// PutMember writes a member's record.
func (tx *Tx) PutMember(m *storev1.Member) {
	tx.inner.PutMember(m)
	tx.referIfRosterChanges(m)
}

// AttachMember is [store.Tx.AttachMember].
func (tx *Tx) AttachMember(m *storev1.Member) {
	tx.inner.AttachMember(m)
	tx.referIfRosterChanges(m)
}

func (tx *Tx) referIfRosterChanges(m *storev1.Member) {
	before, _ := tx.Member(m.GetUid())
	if rules.ChangesRoster(before, m) {
		tx.refer(m.GetAgent())
	}
}

func (tx *Tx) refer(agent string) {
	if !slices.Contains(tx.referred, agent) {
		tx.referred = append(tx.referred, agent)
		tx.inner.Refer(agent)
	}
}
