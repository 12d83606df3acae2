package runcmd

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// enclosingRunsVariable lists the member uids of the runs that a process was started under.
const enclosingRunsVariable = "TENURE_ENCLOSING_RUNS"

func enclosingRuns() []string { return strings.Fields(os.Getenv(enclosingRunsVariable)) }

// enclosingRunsWith returns the variable for the command of the run with this uid.
func enclosingRunsWith(uid string) string {
	return enclosingRunsVariable + "=" + strings.Join(append(enclosingRuns(), uid), " ")
}

// checkNesting refuses a run that would wait for one that encloses it, and so for itself. Sharing
// the outer claim would be no answer: two inner runs would then work on the object at once.
func (r *claimRun) checkNesting(ctx context.Context, client *agentclient.Client, agent *tenurev1.Agent) error {
	outer := enclosingRuns()
	if len(outer) == 0 {
		return nil
	}
	claim, err := client.GetClaim(ctx, r.object)
	if err != nil {
		return err
	}
	if slices.Contains(outer, claim.GetMemberUid()) {
		return api.Errorf(api.ReasonClaimHeld,
			"%s is held by the 'tenure claim run' that this one runs inside (member %q), which cannot end first; run the command directly, since it has the claim already",
			r.object, claim.GetMemberName())
	}
	if claim.GetSlotsTaken() > 0 {
		if err := r.checkNoOuterSlot(ctx, client, outer); err != nil {
			return err
		}
	}
	if agent.GetMode() != tenurev1.Agent_SINGLE_ACTIVE {
		return nil
	}
	for member, err := range client.ListMembers(ctx, agentclient.MemberFilter{Agent: r.agent}) {
		if err != nil {
			return err
		}
		if slices.Contains(outer, member.GetUid()) && member.GetActivity() == tenurev1.Member_ACTIVE {
			return fmt.Errorf(
				"agent %q is SINGLE_ACTIVE, and its active member %q is the 'tenure claim run' that this one runs inside; use another --agent",
				r.agent, member.GetName())
		}
	}
	return nil
}

func (r *claimRun) checkNoOuterSlot(ctx context.Context, client *agentclient.Client, outer []string) error {
	for _, uid := range outer {
		for claim, err := range client.ListClaims(ctx, agentclient.ClaimFilter{MemberUID: uid}) {
			if err != nil {
				return err
			}
			if api.ObjectFromProto(claim.GetObject()).Whole().Canonical() == r.object.Canonical() {
				return api.Errorf(api.ReasonClaimHeld,
					"the 'tenure claim run' that this one runs inside has a slot of %s, and cannot end first; run the command directly, or have that run take the object itself", r.object)
			}
		}
	}
	return nil
}
