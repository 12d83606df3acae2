package agentclient

import (
	"context"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/api"
)

// Successor is who gets an object next.
type Successor struct {
	Agent     string // an agent that exists
	MemberUID string // one of its members, to hold the object if it can; empty leaves it reserved
}

func (s Successor) validate() error {
	if err := api.ValidateAgentName("toAgent", s.Agent); err != nil {
		return err
	}
	return api.ValidateText("toMemberUid", s.MemberUID, api.MaxNameBytes)
}

// Transfer ends the claim's context, then gives the object to another as a sticky claim. Calling
// it says that the work has stopped. It treats ctx and a running [Member.Do] call as [Claim.Release] does.
//
// If the successor is refused, the member keeps the hold: acquire it again to go on working, or
// release or transfer this claim. If the claim has ended already, Transfer returns the cause,
// and one that was drained is released.
func (c *Claim) Transfer(ctx context.Context, to Successor) error {
	if err := to.validate(); err != nil {
		return err
	}
	successor := holds.Successor(to)
	return c.giveUp(holds.Intent{To: &successor}).wait(ctx)
}
