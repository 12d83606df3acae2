package ctrl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient/kube"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// sighting is what Kubernetes shows of an object.
type sighting struct {
	object  client.Object // nil if the API server says that there is none
	inCache bool
}

// errOutOfReach says that no retry will let the manager read an object. Anyone can make a claim on such a one.
var errOutOfReach = errors.New("this manager cannot read it")

// unknownNamespace is all that tells the error of a cache that is limited to other namespaces, which has no type.
const unknownNamespace = "unknown namespace for the cache"

// look trusts the cache that an object exists, and only the API server that it does not.
func (g *Guard) look(ctx context.Context, request reconcile.Request) (sighting, error) {
	mgr := g.member.manager
	s := sighting{object: g.newObject(), inCache: true}
	err := mgr.GetCache().Get(ctx, request.NamespacedName, s.object)
	if err != nil && strings.Contains(err.Error(), unknownNamespace) {
		return sighting{}, fmt.Errorf("%w: its cache leaves out the namespace %q", errOutOfReach, request.Namespace)
	}
	if apierrors.IsNotFound(err) {
		if err := g.checkName(request); err != nil {
			return sighting{}, err
		}
		s.inCache = false
		err = mgr.GetAPIReader().Get(ctx, request.NamespacedName, s.object)
	}
	if err != nil {
		if err = client.IgnoreNotFound(err); err != nil {
			err = fmt.Errorf("read %s: %w", g.objectFor(request), err)
		}
		return sighting{}, err
	}
	return s, nil
}

// checkName finds the requests that client-go would refuse to send.
func (g *Guard) checkName(request reconcile.Request) error {
	for _, segment := range []string{request.Namespace, request.Name} {
		if problems := rest.IsValidPathSegmentName(segment); len(problems) > 0 {
			return fmt.Errorf("%w: the name %q %s", errOutOfReach, segment, problems[0])
		}
	}
	namespaced, err := g.client.IsObjectNamespaced(g.prototype)
	if namespaced && request.Namespace == "" {
		return fmt.Errorf("%w: a %s needs a namespace", errOutOfReach, g.kind.Kind)
	}
	return err
}

// interest is the reason that an object's metadata gives to ask for it.
type interest int

const (
	unwanted interest = iota
	stamped           // a holder of this agent has had it, and nothing else speaks for it
	adopted           // Adopt or an owner label says so
)

// interestIn leaves an object that would be adopted without its agent label for
// the server to judge, since another agent's mark may be stale or copied.
func (g *Guard) interestIn(s sighting) interest {
	// A claim of its own would cut a child off from its parent's holder.
	if !s.inCache || s.object.GetLabels()[kube.ParentLabel] != "" {
		return unwanted
	}
	// This must agree with a stamp, or the object would be taken and let go for ever. So Adopt
	// sees metadata alone, and the bridge's label, which has no token beside it, counts for nothing.
	metadata := meta.AsPartialObjectMetadata(s.object)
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

// stampStands reports whether the agent's stamp is still a reason to ask for the object. A stamp outlives a
// policy's claim, and asking then would make a direct claim, which no policy can take. If not, the ledger is told.
func (t *turn) stampStands(ctx context.Context) (bool, error) {
	if t.holds(t.request) {
		return true, nil
	}
	uid, err := t.member.WaitRegistered(ctx)
	if err != nil {
		t.pass()
		return false, ignoreStopped(err)
	}
	claim, err := t.lookUpClaim(ctx)
	if err != nil {
		return false, err
	}
	switch state, history := claim.GetState(), claim.GetHistory(); {
	case state == tenurev1.Claim_FREE && len(history) > 0 && slices.Contains(withdrawals, history[len(history)-1].GetReason()):
		log.FromContext(ctx).V(1).Info("Skipping an object that was taken from the agent", "reason", claim.GetReason())
		t.cached.Delete(t.request)
		t.pass()
	case state == tenurev1.Claim_FREE,
		state == tenurev1.Claim_RESERVED && claim.GetAgent() == t.member.config.Agent,
		state == tenurev1.Claim_HELD && claim.GetMemberUid() == uid:
		return true, nil
	default: // an acquire would be refused, or else arrive just after a withdrawal
		t.wait(ctx, "it is "+state.String())
	}
	return false, nil
}

func (t *turn) lookUpClaim(ctx context.Context) (*tenurev1.Claim, error) {
	claim, err := t.member.tenure.GetClaim(ctx, t.objectFor(t.request))
	if err != nil {
		t.pass()
		return nil, fmt.Errorf("look up the owner of %s: %w", t.objectFor(t.request), err)
	}
	return claim, nil
}

// oursAnyway asks Tenure whether the agent has work to do on an object that Kubernetes
// gives no reason to ask for. If it has none, the ledger is told.
func (t *turn) oursAnyway(ctx context.Context) (bool, error) {
	claim, err := t.lookUpClaim(ctx)
	if err != nil {
		return false, err
	}
	agent, history := t.member.config.Agent, claim.GetHistory()
	wasOurs := claim.GetState() == tenurev1.Claim_FREE && len(history) > 0 && history[len(history)-1].GetAgent() == agent
	switch {
	case claim.GetAgent() == agent:
		return true, nil
	case t.object != nil:
		log.FromContext(ctx).V(1).Info("Skipping an object that is neither the agent's nor adopted; see ctrl.Options.Adopt")
		t.pass()
	case !wasOurs:
		t.ledger.bury(t.request)
	case claim.GetReason() != tenurev1.Claim_RELEASED:
		return true, nil // its holder did not get to reconcile the deletion
	default:
		t.ledger.answer(t.request, false)
	}
	t.cached.Delete(t.request)
	return false, nil
}
