package present

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// Claim presents one claim.
func Claim(s *store.Snapshot, r read.Record) *tenurev1.Claim { return new(Claims).Next(s, r) }

// Claims presents a run of claims from one epoch. Those of a batch mostly have
// the same etag and history, which they then share, so none of them may be changed.
type Claims struct {
	Brief         bool // as in BatchAcquireRequest
	NumberConfigs bool // likewise; every claim must then be sent, in order

	configs  configNumbers
	revision int64
	etag     string
	stored   []*storev1.Change
	history  []*tenurev1.Claim_Change
}

// Next presents the next claim of the run.
func (p *Claims) Next(s *store.Snapshot, r read.Record) *tenurev1.Claim {
	c := &tenurev1.Claim{
		State:    r.State(),
		Reason:   r.Reason,
		Sticky:   r.Sticky,
		Source:   r.Source,
		Priority: r.Priority,
		Policy:   r.Policy,
		Reported: r.Reported(),
	}
	c.Config, c.ConfigNumber = p.config(s, r)
	if r.HolderUid != "" {
		c.Token = &r.Token
	}
	if r.ShardKey != "" {
		c.ShardKey = &r.ShardKey
	}
	if r.Weight != 0 || rules.Sharded(s, r.Summary()) {
		c.Weight = new(storeinfo.Weight(r.Record.Record))
	}
	if r.Policy != nil {
		c.Pending = read.Pending(s, r.Summary())
	}
	if r.Drain != nil {
		c.Successor, c.DrainDeadline = rules.Successor(s, r.Record), timestamp(r.Drain.Deadline)
	}
	if p.Brief {
		if r.Object.Slot != 0 {
			c.Object = r.Object.Proto()
		}
		return c
	}
	if r.Drain != nil {
		c.DrainStartTime = timestamp(r.Drain.Deadline - r.Drain.Timeout)
	}
	if actor := r.Drain.GetOrder().GetActor(); actor != "" {
		c.DrainActor = new(actor)
	}
	if r.ReserveFor != 0 {
		c.ReserveFor, c.ReservationDeadline = durationpb.New(time.Duration(r.ReserveFor)*time.Millisecond), timestamp(r.Reservation.GetDeadline())
	}
	if r.Object.Slot == 0 {
		addQueue(c, s, r)
	}
	if p.etag == "" || p.revision != r.ChangedAt() {
		p.revision, p.etag = r.ChangedAt(), Etag(s, r.ChangedAt())
	}
	if !slices.EqualFunc(p.stored, r.History, sameChange) {
		p.stored, p.history = r.History, changes(r.History)
	}
	c.Object, c.Agent, c.MemberUid, c.MemberName = r.Object.Proto(), r.Agent, r.HolderUid, r.HolderName
	c.Etag, c.History = p.etag, p.history
	return c
}

// shownWaiters is how many of an object's waiters its claim lists.
const shownWaiters = 10

func addQueue(c *tenurev1.Claim, s *store.Snapshot, r read.Record) {
	object := r.Object
	if c.State != tenurev1.Claim_HELD && rules.HasSlotsTaken(s, object) {
		c.SlotsTaken = new(int32(len(slices.Collect(rules.TakenSlots(s, object)))))
	}
	count := s.QueueLength(object)
	if count == 0 {
		return
	}
	for w := range s.Queue(object, "") {
		// The reply to a grant is made from the snapshot before it, in which the new holder still waits.
		served := c.State == tenurev1.Claim_HELD && w.GetMemberUid() == r.HolderUid && w.GetSlots() == 0
		switch {
		case len(c.Waiters) == shownWaiters:
			c.WaiterCount = new(int32(count))
			return
		case rules.StillWaits(w) && !served:
			c.Waiters = append(c.Waiters, &tenurev1.Claim_Waiter{
				Agent: w.GetAgent(), MemberUid: w.GetMemberUid(), MemberName: w.Member.GetName(), Priority: w.GetPriority(), Slots: w.GetSlots(),
			})
		default:
			count--
		}
	}
	if count > 0 {
		c.WaiterCount = new(int32(count))
	}
}

// config returns a claim's config, its number, or both.
func (p *Claims) config(s *store.Snapshot, r read.Record) (*structpb.Struct, *int32) {
	encoded := r.AppliedConfig(s)
	if encoded == nil || !p.NumberConfigs {
		return encodedConfig(encoded), nil
	}
	number, sent := p.configs.number(appliedConfigID(r), len(encoded))
	if sent {
		return nil, &number
	}
	return encodedConfig(encoded), &number
}

func changes(stored []*storev1.Change) []*tenurev1.Claim_Change {
	history := make([]*tenurev1.Claim_Change, len(stored))
	for i, change := range stored {
		history[i] = &tenurev1.Claim_Change{
			Time: timestamp(change.Time), Reason: change.Reason, Agent: change.Agent, MemberName: change.MemberName, Actor: change.Actor,
		}
	}
	return history
}

// sameChange compares all that a claim shows of a change.
func sameChange(a, b *storev1.Change) bool {
	return a.Time == b.Time && a.Reason == b.Reason && a.Agent == b.Agent && a.MemberName == b.MemberName && a.Actor == b.Actor
}
