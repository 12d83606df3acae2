package guard

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// shouldAsk reports whether to acquire the object. If not, it has brought the waitlist up to date.
func (c *call) shouldAsk(ctx context.Context) (bool, error) {
	refused, refusalIsCurrent := c.waitlist.beforeAsking(c.key)
	if c.known = c.holdOn(c.key); c.known != nil {
		return true, nil
	}
	interest := unwanted
	// An object that a whole cache lacks is outside its selector, or has yet to arrive.
	if c.inCache || c.object != nil && c.Share != nil {
		interest = c.interestIn(c.object)
	}
	switch {
	case interest != unwanted && refusalIsCurrent:
		return false, nil
	case interest == stamped:
		return c.stampStillCounts(ctx)
	case interest == unwanted && (c.object != nil || refused || c.isChore):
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
	adopted           // Adopt or an owner label says so, or it is a child to adopt
)

// interestIn reads an object's metadata. Another agent's label does not keep an object from being
// adopted, because that label may be stale or copied. The member asks, and the server decides.
func (g *Guard) interestIn(obj metav1.Object) interest {
	labels, child := obj.GetLabels(), g.isAdoptedChild(obj)
	_, hasToken := labels[g.keys.Token]
	switch {
	case g.awaitsParent(obj):
		return unwanted
	case !child && g.kind.Aspect == "" && labels[marks.Parent] != "":
		return unwanted // a claim of its own would cut it off from its parent's holder
	case g.adopts(obj), child && g.Fence.Adopt == nil && !g.belongsToAnother(obj):
		return adopted
	case child && g.kind.Aspect == "" && labels[marks.ParentToken] == "":
		return unwanted // the token is its parent's
	case hasToken && g.fence.Owns(metadataOf(obj)): // the bridge's label, with no token beside it, counts for nothing
		return stamped
	default:
		return unwanted
	}
}

// adopts reports whether Adopt or an owner label gives an object to the agent, whatever its marks say.
// This must agree with a stamp, or the object would be taken and let go for ever. So Adopt sees metadata alone.
func (g *Guard) adopts(obj metav1.Object) bool {
	metadata := metadataOf(obj)
	metadata.Labels = maps.Clone(metadata.Labels)
	delete(metadata.Labels, g.keys.Agent)
	return g.fence.Owns(metadata)
}

func metadataOf(obj metav1.Object) *metav1.PartialObjectMetadata {
	return meta.AsPartialObjectMetadata(obj)
}

func (g *Guard) belongsToAnother(obj metav1.Object) bool {
	labels := obj.GetLabels()
	return slices.ContainsFunc(g.Fence.OwnerLabels, func(label string) bool { return labels[label] != "" && labels[label] != g.Fence.Agent })
}

// withdrawals are the ways in which an agent loses an object on purpose, with no successor.
var withdrawals = []tenurev1.Claim_Reason{tenurev1.Claim_REVOKED, tenurev1.Claim_NO_POLICY_MATCHES, tenurev1.Claim_FORGOTTEN}

// stampStillCounts reports whether the agent's stamp is still a reason to ask for the object. A stamp outlives a
// policy's claim, and asking then would make a direct claim, which no policy can take.
func (c *call) stampStillCounts(ctx context.Context) (bool, error) {
	uid, err := c.Member.WaitRegistered(ctx)
	if err != nil {
		c.leaveToOthers()
		return false, err
	}
	claim, err := c.lookUpClaim(ctx, c.key)
	if err != nil {
		c.leaveToOthers()
		return false, err
	}
	switch state, history := claim.GetState(), claim.GetHistory(); {
	case state == tenurev1.Claim_FREE && len(history) > 0 && slices.Contains(withdrawals, history[len(history)-1].GetReason()):
		logr.FromContextOrDiscard(ctx).V(1).Info("Skipping an object that was taken from the agent", "reason", claim.GetReason())
		c.cached.Delete(c.key)
		c.leaveToOthers()
	case state == tenurev1.Claim_FREE,
		state == tenurev1.Claim_RESERVED && c.isOurs(claim),
		state == tenurev1.Claim_HELD && claim.GetMemberUid() == uid:
		return true, nil
	default: // an acquire would be refused, or else arrive just after a withdrawal
		c.waitForChange(ctx, "it is "+state.String(), c.isOurs(claim))
	}
	return false, nil
}

func (g *Guard) lookUpClaim(ctx context.Context, key Key) (*tenurev1.Claim, error) {
	claim, err := g.Fence.Tenure.GetClaim(ctx, g.objectFor(key))
	if err != nil {
		return nil, fmt.Errorf("look up the owner of %s: %w", g.objectFor(key), err)
	}
	return claim, nil
}

// claimNeedsWork asks Tenure whether the agent has work to do on an object that Kubernetes
// gives no reason to ask for.
func (c *call) claimNeedsWork(ctx context.Context) (bool, error) {
	claim, err := c.lookUpClaim(ctx, c.key)
	if err != nil {
		c.leaveToOthers()
		return false, err
	}
	history := claim.GetHistory()
	wasOurs := claim.GetState() == tenurev1.Claim_FREE && len(history) > 0 && history[len(history)-1].GetAgent() == c.Fence.Agent
	switch {
	case c.isOurs(claim):
		return true, nil
	case c.object != nil:
		logr.FromContextOrDiscard(ctx).V(1).Info("Skipping an object that is neither the agent's nor adopted; see the guard's Adopt and AdoptChildren")
		c.leaveToOthers()
	case !wasOurs:
		c.waitlist.noteDeletion(c.key)
	case claim.GetReason() != tenurev1.Claim_RELEASED:
		return true, nil // its holder did not get to reconcile the deletion
	default:
		c.waitlist.remove(c.key)
	}
	c.cached.Delete(c.key)
	return false, nil
}

// waitForChange leaves the object alone until its claim changes.
func (c *call) waitForChange(ctx context.Context, reason string, agentHasIt bool) {
	logr.FromContextOrDiscard(ctx).V(1).Info("Waiting for the object", "reason", reason)
	c.cached.Delete(c.key)
	if c.Share != nil && agentHasIt {
		c.waitlist.remove(c.key) // The server hands it over if need be. A list of the other shares would grow with them.
	} else {
		c.waitlist.noteRefusal(c.key)
	}
}

// leaveToOthers skips the object. It stays on the waitlist, so that its deletion is left to others too.
func (c *call) leaveToOthers() {
	c.waitlist.noteRefusal(c.key)
	c.waitlist.noteChange(c.key) // a change to the object may make it wanted
}
