package claimcmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// readSlots returns the slots of an object that are taken, in order.
func readSlots(ctx context.Context, client *agentclient.Client, object api.Object) (slots []*tenurev1.Claim, err error) {
	o := object.Canonical()
	filter := agentclient.ClaimFilter{
		Cluster: o.Cluster, Group: cmp.Or(o.Group, api.CoreGroup), Kind: o.Kind, Namespace: o.Namespace, NameContains: o.Name, Aspect: o.Aspect,
	}
	for claim, err := range client.ListClaims(ctx, filter) {
		if err != nil {
			return nil, err
		}
		if listed := api.ObjectFromProto(claim.GetObject()).Canonical(); listed.Slot != 0 && listed.Whole() == o {
			slots = append(slots, claim)
		}
	}
	slices.SortFunc(slots, func(a, b *tenurev1.Claim) int { return cmp.Compare(a.GetObject().GetSlot(), b.GetObject().GetSlot()) })
	return slots, nil
}

func addQueue(page *output.Page, claim *tenurev1.Claim, slots []*tenurev1.Claim) {
	if len(slots) > 0 {
		output.Section(page, "Slots", slotView, slots[:min(len(slots), describedRows)])
	}
	if more := len(slots) - describedRows; more > 0 {
		page.Note("and %d more, which 'tenure claim list' shows", more)
	}
	if waiters := claim.GetWaiters(); len(waiters) > 0 {
		output.Section(page, "Queue", waiterView, waiters)
	}
	if more := int(claim.GetWaiterCount()) - len(claim.GetWaiters()); more > 0 {
		page.Note("and %d more", more)
	}
}

var slotView = output.View[*tenurev1.Claim]{
	Header: []string{"SLOT", "STATE", "AGENT", "MEMBER", "RESERVATION"},
	Row: func(c *tenurev1.Claim, now time.Time) []string {
		var left string
		if deadline := c.GetReservationDeadline(); deadline != nil {
			left = output.Left(deadline, now)
		}
		return []string{fmt.Sprint(c.GetObject().GetSlot()), command.EnumName(c.GetState()), c.GetAgent(), c.GetMemberName(), left}
	},
}

var waiterView = output.View[*tenurev1.Claim_Waiter]{
	Header: []string{"AGENT", "MEMBER", "PRIORITY", "WANTS"},
	Row: func(w *tenurev1.Claim_Waiter, _ time.Time) []string {
		wants := "the object"
		if w.GetSlots() != 0 {
			wants = fmt.Sprintf("1 of %d slots", w.GetSlots())
		}
		return []string{w.GetAgent(), w.GetMemberName(), fmt.Sprint(w.GetPriority()), wants}
	},
}
