package rules

import (
	"iter"
	"slices"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// Each slot has a record of its own, and is an ordinary claim once it is granted. What ties an object's slots together
// is the object's own record: every grant of a slot reads it, and writes it too. So two grants never count the same slots.

// TakenSlots yields the slots of an object that have an owner, once [Settle] has been applied to them.
func TakenSlots(v View, object api.Object) iter.Seq[storeinfo.Slot] {
	return func(yield func(storeinfo.Slot) bool) {
		for slot := range v.Slots(object) {
			taken := isHeld(slot) || slot.Sticky || slot.Successor != ""
			if taken && !yield(slot) {
				return
			}
		}
	}
}

// HasSlotsTaken reports whether any of an object's slots is taken.
func HasSlotsTaken(v View, object api.Object) bool {
	for range TakenSlots(v, object) {
		return true
	}
	return false
}

func isHeld(slot storeinfo.Slot) bool { return slot.Holder != nil && working(slot.Holder) }

// isReserved leaves out a slot whose drain has ended with its holder, until it is stored whose it is now.
func isReserved(slot storeinfo.Slot) bool { return !isHeld(slot) && !slot.Draining }

// ChooseSlot returns the slot of an object that a member has or may have now. [Acquire] then grants that slot's record.
func ChooseSlot(v View, whole Record, uid string, terms Terms, now time.Time) (number int32, err error) {
	m, err := claimingMember(v, uid)
	if err != nil {
		return 0, err
	}
	if v.Agent(m.GetAgent()).GetMode() == tenurev1.Agent_SHARDED {
		return 0, api.Invalid("slots", "cannot be given, because agent %q is SHARDED and the server chooses its holders; use another agent", m.GetAgent())
	}
	taken := slices.Collect(TakenSlots(v, whole.Object))
	if own := slices.IndexFunc(taken, func(slot storeinfo.Slot) bool { return isHeld(slot) && slot.HolderUID == uid }); own >= 0 {
		return taken[own].Number, nil
	}
	if m.GetActivity() != tenurev1.Member_ACTIVE {
		return 0, paused(v, m, now)
	}
	if kept := slices.IndexFunc(taken, func(slot storeinfo.Slot) bool { return isReserved(slot) && slot.Agent == m.GetAgent() }); kept >= 0 {
		return taken[kept].Number, whole.checkAhead(v, m, terms, m.GetAgent())
	}
	if whole.Policy != nil {
		return 0, whole.refusal(api.ReasonClaimHeld, "%s belongs to agent %q by a policy, so it has no slots; change the policy", whole.Object, whole.Agent)
	}
	if whole.Agent != "" {
		return 0, whole.heldError()
	}
	if len(taken) >= int(terms.Slots) {
		return 0, whole.slotsError(taken, "wait for one, or give a higher \"slots\"")
	}
	return firstFree(taken), whole.checkAhead(v, m, terms, "")
}

func firstFree(taken []storeinfo.Slot) int32 {
	var isTaken [api.MaxSlots + 1]bool
	for _, slot := range taken {
		isTaken[slot.Number] = true
	}
	return int32(1 + slices.Index(isTaken[1:], false))
}

// checkNoSlots keeps the object itself from being granted while a slot of it is taken.
func (r Record) checkNoSlots(v View) error {
	if r.Object.Slot != 0 || r.HolderUid != "" || !HasSlotsTaken(v, r.Object) {
		return nil
	}
	return r.slotsError(slices.Collect(TakenSlots(v, r.Object)), "wait for them to end, or ask for a slot")
}

func (r Record) slotsError(taken []storeinfo.Slot, advice string) error {
	first := taken[0]
	err := api.Errorf(api.ReasonClaimHeld, "%s has %d of its slots taken, and agent %q has slot %d; %s", r.Object, len(taken), first.Agent, first.Number, advice)
	err.Agent = first.Agent
	if isHeld(first) {
		err.MemberName = first.Holder.GetName()
	}
	return err
}
