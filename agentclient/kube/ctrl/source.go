package ctrl

import (
	"context"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/guard"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Source returns the source that the guarded controller must watch. It requeues an object when this member gains
// it, when its config changes, and when it is touched. It leaves out what the controller's predicates have hidden.
func (g *Guard) Source() source.Source {
	return source.Func(func(ctx context.Context, q queue) error {
		ctx = log.IntoContext(ctx, g.member.manager.GetLogger().WithName("tenure").WithValues("kind", g.kind.Kind))
		g.ctx.Store(&ctx)
		if err := listen(ctx, g.member.informers(), g.kind, g.core.CacheEvents(ctx)); err != nil {
			return err
		}
		if err := g.listenForChildren(ctx); err != nil {
			return err
		}
		g.core.Start(ctx, requestQueue{q}) // only now, or it could hold an object and miss its deletion
		for _, store := range g.member.cache.unlabelled() {
			if store.kind.GroupVersionKind == g.kind.GroupVersionKind {
				go g.takeUnlabelled(ctx, store)
			}
		}
		return nil
	})
}

// takeUnlabelled offers the guard the objects that are in no replica's cache, now and later.
func (g *Guard) takeUnlabelled(ctx context.Context, store *unlabelled) {
	if store.awaitSync(ctx) != nil {
		return
	}
	events := g.core.UnlabelledEvents()
	store.listen(events)
	for _, key := range store.ListKeys() {
		if !g.core.AwaitRoom(ctx) {
			return
		}
		if obj, exists, _ := store.GetByKey(key); exists { // another replica may have taken it by now
			events.OnAdd(obj, true)
		}
	}
}

// listen passes a kind's events to a handler. Like a controller's own watches, it waits for a kind that is not installed yet.
func listen(ctx context.Context, informers ctrlcache.Cache, kind kind, to cache.ResourceEventHandler) error {
	for {
		informer, err := informers.GetInformer(ctx, kind.newObject(), ctrlcache.BlockUntilSynced(false))
		if err == nil {
			_, err = informer.AddEventHandler(to)
			return err
		}
		log.FromContext(ctx).Error(err, "Cannot watch a kind; trying again", "watched", kind.Kind)
		if !retry.Sleep(ctx, 10*time.Second) {
			return nil
		}
	}
}

type requestQueue struct{ queue }

func (q requestQueue) Add(key guard.Key) { q.queue.Add(reconcile.Request{NamespacedName: key}) }
