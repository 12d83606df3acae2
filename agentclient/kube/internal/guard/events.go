package guard

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
)

// CacheEvents returns the handler for the informer of the guard's kind. It
// notices what concerns the claims, since the controller's predicates may hide that.
func (g *Guard) CacheEvents(ctx context.Context) cache.ResourceEventHandler {
	return handler{
		changed: func(before, now metav1.Object) {
			if before != nil {
				g.updated(before, now)
			}
		},
		deleted: func(obj metav1.Object) { g.deleted(ctx, obj) },
	}
}

func (g *Guard) updated(before, now metav1.Object) {
	key := keyOf(now)
	held := g.holdOn(key) != nil
	if touch := now.GetAnnotations()[g.keys.Touched]; held && touch != "" && touch != before.GetAnnotations()[g.keys.Touched] {
		g.requeue(key)
	}
	if asked, _ := g.requests.lookUp(key); (held || asked) && g.outlookOn(before) != g.outlookOn(now) {
		g.lookAgain(key, 0)
	}
}

// outlook is what an object's metadata says about who should hold it.
type outlook struct {
	adopted, adoptedChild, awaitsParent, belongsToAnother bool
	shardKey                                              string
}

func (g *Guard) outlookOn(obj metav1.Object) outlook {
	return outlook{g.adopts(obj), g.isAdoptedChild(obj), g.awaitsParent(obj), g.belongsToAnother(obj), g.shardKeyOf(obj)}
}

func (g *Guard) deleted(ctx context.Context, obj metav1.Object) {
	key := keyOf(obj)
	g.requests.forgetUnless(key, func() bool { return g.isCached(ctx, key) })
	if h := g.holdOn(key); h != nil {
		h.news.Add(1) // first, so that a call that has just seen the object leaves the time alone
		h.deletedAt.Store(new(time.Now()))
		g.addChore(key, deletionGrace)
	} else if g.waitlist.noteChange(key) || g.interestIn(obj) == unwanted {
		g.waitlist.noteDeletion(key)
	}
}

// UnlabelledEvents returns the handler for the informer behind [Share.Unlabelled].
func (g *Guard) UnlabelledEvents() cache.ResourceEventHandler {
	return handler{
		changed: func(_, now metav1.Object) {
			if key := keyOf(now); g.holdOn(key) != nil || g.interestIn(now) != unwanted {
				g.lookAgain(key, 0)
			}
		},
		deleted: func(obj metav1.Object) {
			key := keyOf(obj)
			g.waitlist.remove(key)
			if g.holdOn(key) != nil { // its parent's holder may have labelled it
				g.addChore(key, 0)
			}
		},
	}
}

// ChildEvents returns a handler for an informer of children. If one lacks marks, its parent's holder gathers it.
func (g *Guard) ChildEvents(parentIsNamespaced bool) cache.ResourceEventHandler {
	return handler{changed: func(_, child metav1.Object) {
		ref := metav1.GetControllerOfNoCopy(child)
		if ref == nil || schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() != g.Kind() {
			return
		}
		parent := Key{Name: ref.Name}
		if parentIsNamespaced {
			parent.Namespace = child.GetNamespace()
		}
		labels := child.GetLabels()
		marked := labels[marks.Parent] != "" && labels[marks.Holder(g.Fence.Agent)] == g.Family.Holder
		if h := g.holdOn(parent); h != nil && !marked && MayGather(g.objectFor(parent), child) {
			h.gathered.Store(false)
			g.lookAgain(parent, 0)
		}
	}}
}

// handler passes on an informer's events. An object that is added has no before.
type handler struct {
	changed func(before, now metav1.Object)
	deleted func(metav1.Object) // may be nil
}

func (h handler) OnAdd(obj any, _ bool) { h.changed(nil, obj.(metav1.Object)) }

func (h handler) OnUpdate(before, now any) { h.changed(before.(metav1.Object), now.(metav1.Object)) }

func (h handler) OnDelete(obj any) {
	if unknown, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = unknown.Obj
	}
	if last, ok := obj.(metav1.Object); ok && h.deleted != nil {
		h.deleted(last)
	}
}
