package guard

import (
	"maps"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
)

// Family is what the guards of one member know of each other. Its zero value suits a lone guard with a whole cache.
type Family struct {
	// Holder is the value of the member's holder label, if its cache is sharded.
	Holder string

	mu       sync.Mutex
	guarded  map[schema.GroupKind]bool
	adopters map[schema.GroupKind]bool // replaced and never changed, since reconciles share it
}

// Add notes a guard's kind, and whether that guard adopts the agent's children.
func (f *Family) Add(kind schema.GroupKind, adoptsChildren bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.guarded == nil {
		f.guarded = map[schema.GroupKind]bool{}
	}
	f.guarded[kind] = true
	if adoptsChildren {
		adopters := map[schema.GroupKind]bool{kind: true}
		maps.Copy(adopters, f.adopters)
		f.adopters = adopters
	}
}

// Adopters returns the kinds whose guards adopt children. The caller must not change it.
func (f *Family) Adopters() map[schema.GroupKind]bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.adopters
}

// controls reports whether an object's controller is of a guarded kind.
func (f *Family) controls(obj metav1.Object) bool {
	ref := metav1.GetControllerOfNoCopy(obj)
	f.mu.Lock()
	defer f.mu.Unlock()
	return ref != nil && f.guarded[schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()]
}

// isAdoptedChild reports whether an object is a child of one of the agent's objects, and is to have a claim all the same.
func (g *Guard) isAdoptedChild(obj metav1.Object) bool {
	if !g.Family.Adopters()[g.Kind()] {
		return false
	}
	if labels := obj.GetLabels(); labels[marks.Parent] != "" {
		return labels[marks.Agent] == g.Fence.Agent
	}
	return g.Family.controls(obj)
}

// awaitsParent reports whether a child has yet to get its parent's shard key. Taken without that, it could be labelled
// for another member, where its parent's holder would never find it. One that is being deleted may have no parent left.
func (g *Guard) awaitsParent(obj metav1.Object) bool {
	return g.Sharded && g.isAdoptedChild(obj) && obj.GetLabels()[marks.ShardKey] == "" && obj.GetDeletionTimestamp() == nil
}

// usesShardKeys reports whether the guard decides the shard keys of its claims.
func (g *Guard) usesShardKeys() bool {
	return g.ShardKey != nil || g.Sharded && len(g.Family.Adopters()) > 0
}

// shardKeyOf returns the key of an object's claim. It always fits a label, since children carry it in one.
func (g *Guard) shardKeyOf(obj metav1.Object) string {
	if !g.usesShardKeys() {
		return ""
	}
	if inherited := obj.GetLabels()[marks.ShardKey]; inherited != "" && g.isAdoptedChild(obj) {
		return inherited
	}
	if g.ShardKey != nil {
		if key := g.ShardKey(metadataOf(obj)); key != "" {
			return marks.Value(key)
		}
	}
	if len(g.Family.Adopters()) == 0 {
		return ""
	}
	return marks.ParentValue(g.objectFor(keyOf(obj))) // so that its children can follow it
}
