package rules

import (
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Destination is where a transfer sends a claim. The member is optional.
type Destination struct {
	Agent, MemberUID string
}

// Give is the holder's transfer. Its token says that it has stopped, so there is no drain.
func Give(v View, r Record, uid string, token int64, to Destination, now time.Time) error {
	if err := r.checkHolder(v, uid, token); err != nil {
		return err
	}
	if err := r.checkDirect(); err != nil {
		return err
	}
	if err := to.check(v, r.Object); err != nil {
		return err
	}
	r.Drain = &storev1.Drain{Order: &storev1.Order{ToAgent: to.Agent, ToMemberUid: to.MemberUID, Actor: "member:" + r.Agent + "/" + r.HolderName}}
	r.endHold(tenurev1.Claim_TRANSFERRED, now)
	return nil
}

// Transfer is an operator's transfer. It replaces any earlier order.
func Transfer(v View, r Record, to Destination, actor string, now time.Time) error {
	if r.Agent == "" {
		return api.Errorf(api.ReasonNotFound, "%s is free, so there is no claim to transfer; have agent %q acquire it", r.Object, to.Agent)
	}
	if err := r.checkDirect(); err != nil {
		return err
	}
	if err := to.check(v, r.Object); err != nil {
		return err
	}
	r.handOver(v, tenurev1.Claim_TRANSFERRED, now, func(d *storev1.Drain) {
		d.Order = &storev1.Order{ToAgent: to.Agent, ToMemberUid: to.MemberUID, Actor: actor}
	})
	return nil
}

// Revoke frees a claim for an operator. It replaces any earlier order.
func Revoke(v View, r Record, actor string, now time.Time) (changed bool, err error) {
	if !r.isDirect() {
		return false, r.checkDirect()
	}
	r.handOver(v, tenurev1.Claim_REVOKED, now, func(d *storev1.Drain) { d.Order = &storev1.Order{Actor: actor} })
	return true, nil
}

func (to Destination) check(v View, object api.Object) error {
	agent := v.Agent(to.Agent)
	if agent == nil {
		return NoSuchAgent(to.Agent)
	}
	if object.Slot != 0 && agent.GetMode() == tenurev1.Agent_SHARDED {
		return api.Invalid("toAgent", "is SHARDED, and so cannot have a slot; name another agent")
	}
	if object.Slot != 0 && to.MemberUID != "" {
		return api.Invalid("toMemberUid", "cannot be given for a slot; leave it out, and have a member of agent %q acquire with \"slots\"", to.Agent)
	}
	if to.MemberUID == "" {
		return nil
	}
	if agent.GetMode() == tenurev1.Agent_SHARDED {
		return api.Invalid("toMemberUid", "cannot be given, because agent %q is SHARDED and the server chooses the member; leave it out", to.Agent)
	}
	if m, _ := v.Member(to.MemberUID); m != nil && m.GetAgent() != to.Agent {
		return api.Invalid("toMemberUid", "names a member of agent %q; give one of agent %q, or leave it out", m.GetAgent(), to.Agent)
	}
	return nil
}
