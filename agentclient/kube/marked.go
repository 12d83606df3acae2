package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/scope"
)

// The fence notes which object has carried a claim's marks, since that tells a later repair from an adoption.
// A guard has a record of each hold already, and keeps the note there for a small part of the memory.

func (f *Fence) noteMarked(ctx context.Context, claim *agentclient.Claim, s stamp, obj metav1.Object) {
	if s.claimed && obj.GetUID() != "" {
		f.setMarkedUID(ctx, claim, obj.GetUID())
	}
}

func (f *Fence) setMarkedUID(ctx context.Context, claim *agentclient.Claim, uid types.UID) {
	if note := scope.TermsOf(ctx).Marked; note != nil {
		note.Store(&uid)
	} else if _, known := f.marked.Swap(claim, uid); !known {
		context.AfterFunc(claim.Context(), func() { f.marked.Delete(claim) })
	}
}

// markedUID returns "" if no object has carried the marks.
func (f *Fence) markedUID(ctx context.Context, claim *agentclient.Claim) (uid types.UID) {
	if note := scope.TermsOf(ctx).Marked; note == nil {
		value, _ := f.marked.Load(claim)
		uid, _ = value.(types.UID)
	} else if noted := note.Load(); noted != nil {
		uid = *noted
	}
	return uid
}
