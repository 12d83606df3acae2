package service

import (
	"encoding/binary"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

// wantRequest is an acquire, alone or in a batch.
type wantRequest interface {
	GetObject() *tenurev1.Object
	GetSticky() bool
	GetSource() string
	GetPriority() int32
	GetPreempt() bool
	GetConfig() *structpb.Struct
	GetShardKey() string
	GetWeight() int32
	GetSlots() int32
	GetReserveFor() *durationpb.Duration
}

func (c *check) want(req wantRequest) engine.Want {
	want := engine.Want{Object: c.object(req.GetObject()), Terms: rules.Terms{
		Source:     c.text("source", req.GetSource(), api.MaxSourceBytes),
		Priority:   req.GetPriority(),
		Preempt:    req.GetPreempt(),
		Config:     c.config("config", req.GetConfig()),
		ShardKey:   c.text("shardKey", req.GetShardKey(), api.MaxShardKeyBytes),
		Weight:     c.weight(req.GetWeight()),
		Slots:      req.GetSlots(),
		ReserveFor: c.reserveFor(req.GetReserveFor()),
	}}
	terms := &want.Terms
	terms.Sticky = req.GetSticky() || terms.ReserveFor != 0
	switch {
	case want.Object.Slot != 0:
		c.add(want.Object.ValidateWanted())
	case terms.Slots < 0:
		c.add(api.Invalid("slots", "is %d, and must be from 1 to %d", terms.Slots, api.MaxSlots))
	case terms.Slots > api.MaxSlots:
		c.add(api.OverLimit("slots", "is %d, and must be from 1 to %d", terms.Slots, api.MaxSlots))
	case terms.Slots != 0 && terms.Preempt:
		c.add(api.Invalid("slots", "cannot be given with \"preempt\"; to make room, revoke one slot"))
	case terms.Slots != 0 && terms.Source != "":
		c.add(api.Invalid("slots", "cannot be given with \"source\", since a slot is made from nothing; leave one of them out"))
	case terms.ReserveFor != 0 && terms.Source != "":
		c.add(api.Invalid("reserveFor", "cannot be given with \"source\", which keeps the claim for good; leave one of them out"))
	}
	return want
}

// weight checks one that is 0 for the default.
func (c *check) weight(weight int32) int32 {
	if weight < 0 {
		c.add(api.Invalid("weight", "is %d, and must be from 1 to %d", weight, api.MaxWeight))
	} else if weight > api.MaxWeight {
		c.add(api.OverLimit("weight", "is %d, and must be from 1 to %d; scale the weights down", weight, api.MaxWeight))
	}
	return weight
}

// reserveFor returns milliseconds. It rounds up, since nothing may shorten a reservation.
func (c *check) reserveFor(given *durationpb.Duration) int64 {
	return (c.duration("reserveFor", given, 0, api.MaxReserveFor) + time.Millisecond - 1).Milliseconds()
}

func (c *check) amendment(req *tenurev1.UpdateClaimRequest) rules.Amendment {
	a := rules.Amendment{
		Config: c.config("config", req.GetConfig()), Priority: req.Priority, Sticky: req.Sticky, ShardKey: req.ShardKey, Weight: req.Weight,
	}
	c.text("shardKey", req.GetShardKey(), api.MaxShardKeyBytes)
	c.weight(req.GetWeight())
	if req.GetReserveFor() == nil {
		return a
	}
	a.ReserveFor = new(c.reserveFor(req.GetReserveFor()))
	if *a.ReserveFor != 0 {
		if req.Sticky != nil && !req.GetSticky() {
			c.add(api.Invalid("reserveFor", "makes the claim sticky, so \"sticky\" cannot be false; leave one of them out"))
		}
		a.Sticky = new(true)
	}
	return a
}

// ticketScope binds a ticket to its member and its object.
func ticketScope(uid string, object api.Object) scope {
	return scope(fmt.Sprintf("ticket %s %s", uid, object.Canonical()))
}

func (s scope) ticket(t engine.Ticket) string {
	var payload []byte
	for _, number := range [...]uint64{t.Epoch, uint64(t.Arrival), uint64(t.Issued.UnixMilli())} {
		payload = binary.BigEndian.AppendUint64(payload, number)
	}
	return s.encode(payload)
}

// ticket returns the zero value for an empty one.
func (c *check) ticket(uid string, object api.Object, ticket string) engine.Ticket {
	if ticket == "" {
		return engine.Ticket{}
	}
	payload, ok := ticketScope(uid, object).decode(ticket)
	if !ok || len(payload) != 3*8 {
		c.add(api.Invalid("ticket", "is not from this member's wait for this object; pass it on unchanged, or leave it out"))
		return engine.Ticket{}
	}
	number := func(i int) uint64 { return binary.BigEndian.Uint64(payload[8*i:]) }
	return engine.Ticket{Epoch: number(0), Arrival: int64(number(1)), Issued: time.UnixMilli(int64(number(2)))}
}
