package ctrl

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tenure-cp/tenure/agentclient/kube"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// shouldAsk reports whether to acquire the object. If not, it has brought the waitlist up to date.
func (c *guardedCall) shouldAsk(ctx context.Context) (bool, error) {
	refused, refusalIsCurrent := c.waitlist.beforeAsking(c.request)
	switch interest := c.interestIn(c.observation); {
	case interest != unwanted && refusalIsCurrent:
		return false, nil
	case interest == stamped:
		return c.stampStillCounts(ctx)
	case interest == unwanted && (c.object != nil || refused):
		return c.claimNeedsWork(ctx)
	default:
		// This includes an absent object that nobody else was known to have. It is reconciled, as it would be with no guard.
		return true, nil
	}
}

// interest is the reason that an object's metadata gives to ask for it.
type interest int

const (
	unwanted interest = iota
	stamped           // a holder of this agent has had it, and there is no other reason
	adopted           // Adopt or an owner label says so
)

// interestIn reads an object's metadata. Another agent's label does not keep an object from being
// adopted, because that label may be stale or copied. The member asks, and the server decides.
func (g *Guard) interestIn(seen observation) interest {
	// A claim of its own would cut a child off from its parent's holder.
	if !seen.inCache || seen.object.GetLabels()[kube.ParentLabel] != "" {
		return unwanted
	}
	// This must agree with a stamp, or the object would be taken and let go for ever. So Adopt
	// sees metadata alone, and the bridge's label, which has no token beside it, counts for nothing.
	metadata := meta.AsPartialObjectMetadata(seen.object)
	_, hasToken := metadata.Labels[kube.TokenLabel]
	marked := hasToken && g.fence.Owns(metadata)
	metadata.Labels = maps.Clone(metadata.Labels)
	delete(metadata.Labels, kube.AgentLabel)
	switch {
	case g.fence.Owns(metadata):
		return adopted
	case marked:
		return stamped
	default:
		return unwanted
	}
}

// withdrawals are the ways in which an agent loses an object on purpose, with no successor.
var withdrawals = []tenurev1.Claim_Reason{tenurev1.Claim_REVOKED, tenurev1.Claim_NO_POLICY_MATCHES, tenurev1.Claim_FORGOTTEN}

// stampStillCounts reports whether the agent's stamp is still a reason to ask for the object. A stamp outlives a
// policy's claim, and asking then would make a direct claim, which no policy can take.
func (c *guardedCall) stampStillCounts(ctx context.Context) (bool, error) {
	if c.holds(c.request) {
		return true, nil
	}
	uid, err := c.member.WaitRegistered(ctx)
	if err != nil {
		c.leaveToOthers()
		return false, ignoreStopped(err)
	}
	claim, err := c.lookUpClaim(ctx)
	if err != nil {
		return false, err
	}
	switch state, history := claim.GetState(), claim.GetHistory(); {
	case state == tenurev1.Claim_FREE && len(history) > 0 && slices.Contains(withdrawals, history[len(history)-1].GetReason()):
		log.FromContext(ctx).V(1).Info("Skipping an object that was taken from the agent", "reason", claim.GetReason())
		c.cached.Delete(c.request)
		c.leaveToOthers()
	case state == tenurev1.Claim_FREE,
		state == tenurev1.Claim_RESERVED && claim.GetAgent() == c.member.config.Agent,
		state == tenurev1.Claim_HELD && claim.GetMemberUid() == uid:
		return true, nil
	default: // an acquire would be refused, or else arrive just after a withdrawal
		c.waitForChange(ctx, "it is "+state.String())
	}
	return false, nil
}

func (c *guardedCall) lookUpClaim(ctx context.Context) (*tenurev1.Claim, error) {
	claim, err := c.member.tenure.GetClaim(ctx, c.objectFor(c.request))
	if err != nil {
		c.leaveToOthers()
		return nil, fmt.Errorf("look up the owner of %s: %w", c.objectFor(c.request), err)
	}
	return claim, nil
}

// claimNeedsWork asks Tenure whether the agent has work to do on an object that Kubernetes
// gives no reason to ask for.
func (c *guardedCall) claimNeedsWork(ctx context.Context) (bool, error) {
	claim, err := c.lookUpClaim(ctx)
	if err != nil {
		return false, err
	}
	agent, history := c.member.config.Agent, claim.GetHistory()
	wasOurs := claim.GetState() == tenurev1.Claim_FREE && len(history) > 0 && history[len(history)-1].GetAgent() == agent
	switch {
	case claim.GetAgent() == agent:
		return true, nil
	case c.object != nil:
		log.FromContext(ctx).V(1).Info("Skipping an object that is neither the agent's nor adopted; see ctrl.Options.Adopt")
		c.leaveToOthers()
	case !wasOurs:
		c.waitlist.noteDeletion(c.request)
	case claim.GetReason() != tenurev1.Claim_RELEASED:
		return true, nil // its holder did not get to reconcile the deletion
	default:
		c.waitlist.remove(c.request)
	}
	c.cached.Delete(c.request)
	return false, nil
}
