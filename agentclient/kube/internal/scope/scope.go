// Package scope carries what a guard knows of one reconcile to the fence, in the context of its writes.
package scope

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Terms decide the marks that only a guard writes. The zero value is for a fence that is used by itself.
type Terms struct {
	Holder   string                     // the value of the holder label, if the member's cache is sharded
	ShardKey string                     // that of the claim, for the children that are adopted
	Adopted  bool                       // Adopt says yes to the claimed object
	Adopters map[schema.GroupKind]bool  // the kinds whose guards adopt the agent's children
	Marked   *atomic.Pointer[types.UID] // where the fence notes the object that has carried the claim's marks
}

// Scope is one reconcile. It remembers the versions of the objects that the reconcile has read or written. A write can
// be guarded by such a version, which spares the fence a read. One that is out of date costs a conflict, and no more.
type Scope struct {
	Terms

	mu       sync.Mutex
	versions map[types.NamespacedName][]metav1.PartialObjectMetadata // one for each kind
}

type contextKey struct{}

// Begin returns a context with a new scope.
func Begin(ctx context.Context, terms Terms) context.Context {
	return context.WithValue(ctx, contextKey{}, &Scope{Terms: terms, versions: map[types.NamespacedName][]metav1.PartialObjectMetadata{}})
}

// End returns a context with no scope.
func End(ctx context.Context) context.Context {
	return context.WithValue(ctx, contextKey{}, (*Scope)(nil))
}

// From returns nil outside a guard's reconcile. The methods of a nil scope do nothing.
func From(ctx context.Context) *Scope {
	s, _ := ctx.Value(contextKey{}).(*Scope)
	return s
}

// TermsOf returns the terms of the context's scope, if it has one.
func TermsOf(ctx context.Context) Terms {
	if s := From(ctx); s != nil {
		return s.Terms
	}
	return Terms{}
}

// Remember notes an object as the API server sent it.
func (s *Scope) Remember(kind schema.GroupVersionKind, obj metav1.Object) {
	if s == nil || obj.GetUID() == "" || obj.GetResourceVersion() == "" {
		return
	}
	shallow := meta.AsPartialObjectMetadata(obj)
	version := metav1.PartialObjectMetadata{ObjectMeta: shallow.ObjectMeta}
	version.ManagedFields = nil
	version = *version.DeepCopy() // the reconciler goes on to change obj
	version.SetGroupVersionKind(kind)
	name := types.NamespacedName{Namespace: version.Namespace, Name: version.Name}
	s.mu.Lock()
	defer s.mu.Unlock()
	others := slices.DeleteFunc(slices.Clone(s.versions[name]), func(v metav1.PartialObjectMetadata) bool { return v.TypeMeta == version.TypeMeta })
	s.versions[name] = append(others, version)
}

// Versions returns what is remembered of the objects that have a name. The caller must not change it.
func (s *Scope) Versions(name types.NamespacedName) []metav1.PartialObjectMetadata {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.versions[name]
}
