package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/scope"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// purpose is why an object is being admitted.
type purpose int

const (
	toStamp  purpose = iota // the caller asks for the stamp itself
	toWrite                 // the stamp comes before a write
	toDryRun                // nothing may change
)

// admit decides whether the holder of claim may write over obj, and returns the stamp that obj must carry.
//
// obj must have been read before the call. A token that is current after that read is the newest that
// this store had granted by then, so a stamp that is guarded by obj's version never replaces a later
// holder's. A higher token on obj was copied there, or comes from another store, and is replaced.
func (f *Fence) admit(ctx context.Context, claim *agentclient.Claim, id agentclient.Object, obj metav1.Object, why purpose) (stamp, error) {
	if err := f.checkOwnerLabels(id, obj); err != nil {
		return stamp{}, err
	}
	have := obj.GetLabels()
	want := f.stampFor(ctx, claim, id, have)
	// A new holder stamps the claimed object at once, but a child only when it writes to it.
	if want.on(obj) && want.claimed && claim.Err() == nil {
		return want, nil
	}
	current, err := f.check(ctx, claim)
	if err != nil || want.on(obj) {
		return want, err
	}

	var ours bool
	if want.claimed {
		if current.GetPolicy() == nil && f.followedParent(ctx, claim, id, have) {
			return stamp{}, fmt.Errorf("%w: %s has gone to agent %q with its parent", ErrNotOurs, id, have[AgentLabel])
		}
		// The claim outranks a former owner's marks, but is no reason to take what never had a claim.
		adoptedChild := want.labels[marks.ParentToken] != ""
		ours = wasStamped(have, marks.KeysOf(claim.Object().Aspect)) || adoptedChild || f.markedUID(ctx, claim) == obj.GetUID() || current.GetPolicy() != nil
	} else if ours, err = f.isChild(ctx, claim, id, obj); err != nil {
		return stamp{}, err
	}
	label, _ := f.labelledOwner(obj)
	switch {
	case ours:
		return want, nil
	case label == "" && !f.adopts(obj):
		return stamp{}, fmt.Errorf("%w: %s exists and was not made under this claim; to take it, set kube.Config.Adopt", ErrNotOurs, id)
	case !want.claimed && why != toStamp && scope.From(ctx) != nil:
		// A guard's Adopt is about its own kind. This object may be shared, and a mark would lock the other parents out.
		return stamp{}, nil
	default:
		return want, nil
	}
}

// followedParent reports whether another agent has gained the parent of an adopted child, and has stamped the child.
func (f *Fence) followedParent(ctx context.Context, claim *agentclient.Claim, id agentclient.Object, have map[string]string) bool {
	onlyParentsMarks := have[ParentLabel] != "" && have[marks.ParentToken] == ""
	return claim.Object().Aspect == "" && isAdoptable(ctx, id) && onlyParentsMarks && have[AgentLabel] != f.config.Agent
}

func (f *Fence) checkOwnerLabels(id agentclient.Object, obj metav1.Object) error {
	if label, owner := f.labelledOwner(obj); label != "" && owner != f.config.Agent {
		return fmt.Errorf("%w: %s belongs to %q by its label %s; change that label to move it", ErrNotOurs, id, owner, label)
	}
	return nil
}

// isChild reports whether obj is a child of the claimed object. It refuses one that is someone else's.
func (f *Fence) isChild(ctx context.Context, claim *agentclient.Claim, id agentclient.Object, obj metav1.Object) (bool, error) {
	have := obj.GetLabels()
	marked := have[ParentLabel] == marks.ParentValue(claim.Object())
	child := marked || f.controls(claim, obj)
	mayBeAdopted := child && (isAdoptable(ctx, id) || have[marks.ParentToken] != "")
	// While it has this parent's mark, an agent that has a claim on it is one that has lost the parent.
	if err := f.checkUnclaimed(ctx, id, func(agent string) bool { return mayBeAdopted && (marked || agent == f.config.Agent) }); err != nil {
		return false, err
	}
	if !child && (have[AgentLabel] != "" || have[ParentLabel] != "") {
		return false, fmt.Errorf("%w: %s is marked for agent %q, and is no child of %s; write it under the claim that it was made with",
			ErrNotOurs, id, have[AgentLabel], claim.Object())
	}
	return child, nil
}

// isAdoptable reports whether one of the member's guards takes the children of this object's kind.
func isAdoptable(ctx context.Context, id agentclient.Object) bool {
	return scope.TermsOf(ctx).Adopters[schema.GroupKind{Group: id.Group, Kind: id.Kind}]
}

// admitNew is admit for an object that does not exist yet. Its name is empty if the API server is to make one up.
func (f *Fence) admitNew(ctx context.Context, claim *agentclient.Claim, id agentclient.Object) (stamp, error) {
	want := f.stampFor(ctx, claim, id, nil)
	if !want.claimed && id.Name != "" {
		// An adopted child's claim outlasts it for a moment.
		if err := f.checkUnclaimed(ctx, id, func(agent string) bool { return isAdoptable(ctx, id) && agent == f.config.Agent }); err != nil {
			return stamp{}, err
		}
	}
	_, err := f.check(ctx, claim)
	return want, err
}

// check returns the server's record of a claim whose token is current. The claim's context does not
// decide that: it ends when a drain begins, and the holder may still finish its work.
func (f *Fence) check(ctx context.Context, claim *agentclient.Claim) (*tenurev1.Claim, error) {
	current, err := f.config.Tenure.GetClaim(ctx, claim.Object())
	switch {
	case err != nil:
		return nil, fmt.Errorf("check the token of %s: %w", claim.Object(), err)
	case current.GetToken() != claim.Token():
		return nil, api.Errorf(api.ReasonStaleToken, "token %d of %s is no longer current; acquire the object again", claim.Token(), claim.Object())
	case current.GetAgent() != f.config.Agent:
		return nil, fmt.Errorf("%w: %s is held by agent %q, and this fence is for %q; set kube.Config.Agent to the member's agent",
			ErrNotOurs, claim.Object(), current.GetAgent(), f.config.Agent)
	}
	return current, nil
}

// checkUnclaimed refuses a child that has a claim. It can have a direct claim of an agent that may have adopted it.
func (f *Fence) checkUnclaimed(ctx context.Context, child agentclient.Object, mayHaveAdopted func(agent string) bool) error {
	own, err := f.config.Tenure.GetClaim(ctx, child)
	if err != nil {
		return fmt.Errorf("look up the owner of %s: %w", child, err)
	}
	adopted := own.GetPolicy() == nil && mayHaveAdopted(own.GetAgent())
	if own.GetAgent() != "" && !adopted {
		return fmt.Errorf("%w: agent %q has a claim on %s itself; write it under that claim", ErrNotOurs, own.GetAgent(), child)
	}
	return nil
}

// controls reports whether child's controller reference names the claimed object.
func (f *Fence) controls(claim *agentclient.Claim, child metav1.Object) bool {
	ref := metav1.GetControllerOfNoCopy(child)
	if ref == nil {
		return false
	}
	namespace := child.GetNamespace()
	if claim.Object().Namespace == "" {
		namespace = ""
	}
	return isClaimed(claim, f.identity(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), namespace, ref.Name))
}
