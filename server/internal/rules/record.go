// Package rules makes every decision about members, claims, policies, quotas and space.
//
// Its functions do no I/O and read no clock. Each gets the records it needs from a
// [View], and a time, changes only the [Record] that it is handed, and reports
// whether it did. One that refuses returns an [*api.Error]. A refusal may come with
// a change, which must then be stored before the refusal is passed on.
package rules

import (
	"iter"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// historyLength is how many changes of owner or holder a claim keeps.
const historyLength = 8

// View is the rest of the store, at the revision that a record was read at.
// What it returns must not be changed.
type View interface {
	// Member returns a member's record, or nil, and whether its lease is alive.
	Member(uid string) (member *storev1.Member, live bool)
	// Agent returns an agent, or nil.
	Agent(name string) *storev1.Agent
	// Roster returns an agent's live members.
	Roster(agent string) []*storev1.Member
	// MemberNamed is like Member, for the one that has or last had a name.
	MemberNamed(agent, name string) (member *storev1.Member, live bool)
	// Placement returns an agent's placement, or nil.
	Placement(agent string) *storev1.Placement
	// KeyHolders returns the members, live or not, that are stored as holding an agent's other claims with a shard key.
	KeyHolders(agent, shardKey string, except api.Object) (uids []string)
	// Queue yields the calls that are stored as waiting for an object, from the front. An empty agent means any.
	Queue(object api.Object, agent string) iter.Seq[storeinfo.Waiter]
	// Slots yields the slots of an object that are stored as having an owner.
	Slots(object api.Object) iter.Seq[storeinfo.Slot]
	// OnHold reports whether a restore hold is in force, because members from before the restore may still be working.
	OnHold() bool
}

// Record is a private copy of what is stored about an object.
type Record struct {
	*storev1.Record
	Object api.Object
	// Policies are those in force at the revision that the record was read at. Nil means none.
	Policies *Policies
	next     *handover
}

// handover is what a decision knows of a hold that has ended in it. It is never
// stored, because [Place] acts on it before the record is.
type handover struct {
	nextHolderUID string  // the member that the claim was handed to
	askedBy       string  // the member whose request to preempt has succeeded
	inHistory     bool    // the last change in the history is this handover, and lacks only the member
	rebalanced    bool    // the drain that has ended moved the object to another member's share
	forfeited     bool    // as in that drain
	earned        *string // as that drain's earned_config_id
}

// NewRecord pairs an object with its stored record, which is empty if there is none.
// The kind is spelt as it was first stored.
func NewRecord(object api.Object, stored *storev1.Record) Record {
	if stored.Kind == "" {
		stored.Kind = object.Kind
	}
	object = object.Canonical()
	object.Kind = stored.Kind
	return Record{Record: stored, Object: object, next: &handover{}}
}

// StateOf returns the state of a claim with this summary.
func StateOf(s storeinfo.Summary) tenurev1.Claim_State {
	return state(s.Agent, s.HolderUID, s.Draining)
}

// State returns the claim's state.
func (r Record) State() tenurev1.Claim_State { return state(r.Agent, r.HolderUid, r.Drain != nil) }

func state(owner, holderUID string, draining bool) tenurev1.Claim_State {
	switch {
	case owner == "":
		return tenurev1.Claim_FREE
	case holderUID == "":
		return tenurev1.Claim_RESERVED
	case draining:
		return tenurev1.Claim_DRAINING
	default:
		return tenurev1.Claim_HELD
	}
}

// Summary returns the record's summary.
func (r Record) Summary() storeinfo.Summary { return storeinfo.Summarize(r.Record) }

// Reported reports whether the object is known to exist.
func (r Record) Reported() bool { return r.Facts != nil && r.Facts.ForgetTime == 0 }

func (r Record) isDirect() bool { return r.Agent != "" && r.Policy == nil }

// HasToken reports whether token is that of the current grant.
func (r Record) HasToken(token int64) bool { return r.HolderUid != "" && r.Token == token }

func (r Record) heldBy(uid string, token int64) bool { return r.HolderUid == uid && r.HasToken(token) }

// grant makes m the holder. The token is left zero, which stands for the revision that stores it.
func (r Record) grant(m *storev1.Member, reason tenurev1.Claim_Reason, now time.Time) {
	r.Agent, r.HolderUid, r.HolderName, r.Token = m.GetAgent(), m.GetUid(), m.GetName(), 0
	r.Reservation = nil
	if r.next.inHistory {
		r.History[len(r.History)-1].MemberName = m.GetName()
	} else {
		r.addHistory(reason, "", now)
	}
	*r.next = handover{}
}

// drop takes the object from its holder, and from its owner too unless the claim is sticky or a policy's.
func (r Record) drop(reason tenurev1.Claim_Reason, actor string, now time.Time) {
	r.addHistory(reason, actor, now)
	r.HolderUid, r.HolderName, r.Token, r.Reservation = "", "", 0, nil
	*r.next = handover{}
	if !r.Sticky && r.Policy == nil {
		r.Agent, r.Source, r.Priority = "", "", 0
		r.ShardKey, r.Weight, r.ReserveFor = "", 0, 0
	}
}

// giveTo gives the object to an agent, and reserves it for one of its members if nextHolderUID is set.
func (r Record) giveTo(agent, nextHolderUID string, reason tenurev1.Claim_Reason, actor string, now time.Time) {
	r.Agent, r.HolderUid, r.HolderName, r.Token = agent, "", "", 0
	r.Reservation = nil
	r.addHistory(reason, actor, now)
	*r.next = handover{nextHolderUID: nextHolderUID, inHistory: true}
}

// addHistory records a change that concerns the present owner and holder.
func (r Record) addHistory(reason tenurev1.Claim_Reason, actor string, now time.Time) {
	r.Reason = reason
	r.History = append(r.History, &storev1.Change{Time: now.UnixMilli(), Reason: reason, Agent: r.Agent, MemberName: r.HolderName, Actor: actor})
	r.History = r.History[max(0, len(r.History)-historyLength):]
}
