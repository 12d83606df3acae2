package kube

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// admit decides whether the holder of claim may write over obj, and returns the marks that obj must carry.
//
// obj must have been read before the call. A token that is current after that read is the newest that
// this store had granted by then, so a stamp that is guarded by obj's version never replaces a later
// holder's. A higher token on obj was copied there, or comes from another store, and is replaced.
func (f *Fence) admit(ctx context.Context, claim *agentclient.Claim, id agentclient.Object, obj metav1.Object) (marks, error) {
	if err := checkNotAspectOf(claim, id); err != nil {
		return nil, err
	}
	want := f.marksFor(claim, id)
	label, owner := f.labelledOwner(obj)
	if label != "" && owner != f.config.Agent {
		return nil, fmt.Errorf("%w: %s belongs to %q by its label %s; change that label to move it", ErrNotOurs, id, owner, label)
	}
	// A new holder stamps the claimed object at once, but a child only when it writes to it.
	if want.on(obj) && !want.forChild() && claim.Context().Err() == nil {
		return want, nil
	}
	current, err := f.check(ctx, claim)
	if err != nil || want.on(obj) {
		return want, err
	}

	have := obj.GetLabels()
	var ours bool
	if want.forChild() {
		if err := f.checkUnclaimed(ctx, id); err != nil {
			return nil, err
		}
		ours = have[ParentLabel] == want[ParentLabel] || f.controls(claim.Object(), obj)
		if !ours && (have[AgentLabel] != "" || have[ParentLabel] != "") {
			return nil, fmt.Errorf("%w: %s is marked for agent %q, and is no child of %s; write it under the claim that it was made with",
				ErrNotOurs, id, have[AgentLabel], claim.Object())
		}
	} else {
		// The claim outranks a former owner's marks, but is no reason to take what never had a claim.
		uid, _ := f.marked.Load(claim)
		ours = wasStamped(obj) || uid == obj.GetUID() || current.GetPolicy() != nil
	}
	if !ours && label == "" && !f.adopts(obj) {
		return nil, fmt.Errorf("%w: %s exists and was not made under this claim; to take it, set kube.Config.Adopt", ErrNotOurs, id)
	}
	return want, nil
}

// checkNotAspectOf refuses to mark an object for one of its aspects. It has one set of marks, and each aspect has its own holder.
func checkNotAspectOf(claim *agentclient.Claim, id agentclient.Object) error {
	id.Aspect = claim.Object().Aspect
	if id.Aspect != "" && id.Canonical() == claim.Object().Canonical() {
		return fmt.Errorf("%w: %s is only an aspect, whose claim fences its children and not the object itself; write that with a plain client", ErrNotOurs, id)
	}
	return nil
}

// wasStamped reports whether a holder has taken obj under a claim of its own. The agent label proves nothing,
// since the bridge puts it on whatever is claimed. It never adds the token label, and only empties a former owner's.
func wasStamped(obj metav1.Object) bool {
	have := obj.GetLabels()
	_, stamped := have[TokenLabel]
	return stamped && have[AgentLabel] != "" && have[ParentLabel] == ""
}

// admitNew is admit for an object that does not exist yet. Its name is empty if the API server is to make one up.
func (f *Fence) admitNew(ctx context.Context, claim *agentclient.Claim, id agentclient.Object) (marks, error) {
	if err := checkNotAspectOf(claim, id); err != nil {
		return nil, err
	}
	want := f.marksFor(claim, id)
	if want.forChild() && id.Name != "" {
		if err := f.checkUnclaimed(ctx, id); err != nil {
			return nil, err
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

func (f *Fence) checkUnclaimed(ctx context.Context, child agentclient.Object) error {
	own, err := f.config.Tenure.GetClaim(ctx, child)
	if err != nil {
		return fmt.Errorf("look up the owner of %s: %w", child, err)
	}
	if own.GetAgent() != "" {
		return fmt.Errorf("%w: agent %q has a claim on %s itself; write it under that claim", ErrNotOurs, own.GetAgent(), child)
	}
	return nil
}

// controls reports whether child's controller reference names parent.
func (f *Fence) controls(parent agentclient.Object, child metav1.Object) bool {
	ref := metav1.GetControllerOfNoCopy(child)
	if ref == nil {
		return false
	}
	namespace := child.GetNamespace()
	if parent.Namespace == "" {
		namespace = ""
	}
	return f.identity(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), namespace, ref.Name).Canonical() == parent.Canonical()
}

// noteMarked notes that the claimed object has carried its marks, which tells a later repair from an adoption.
func (f *Fence) noteMarked(claim *agentclient.Claim, m marks, obj metav1.Object) {
	if m.forChild() || obj.GetUID() == "" {
		return
	}
	if _, known := f.marked.Swap(claim, obj.GetUID()); !known {
		context.AfterFunc(claim.Context(), func() { f.marked.Delete(claim) })
	}
}
