package ctrl

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/agentclient/internal/tokenless"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Source returns the source that the guarded controller must watch. It requeues an object when
// this member gains or loses it, when its config changes, when it comes free, and when it is deleted.
func (g *Guard) Source() source.Source {
	return source.Func(func(ctx context.Context, q queue) error {
		// The controller's own predicates may hide a deletion, which must end the claim all the same.
		deletions := handler.Funcs{DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) {
			q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e.Object)})
		}}
		if err := source.Kind(g.member.manager.GetCache(), g.newObject(), deletions).Start(ctx, q); err != nil {
			return err
		}
		g.watched.Store(true)
		for _, follow := range []func(context.Context, queue) error{g.followHolds, g.followClaims, g.followActivity} {
			go g.keepFollowing(ctx, q, follow)
		}
		return nil
	})
}

// keepFollowing outlasts a refusal, such as a missing permission. The library deals with faults by itself.
func (g *Guard) keepFollowing(ctx context.Context, q queue, follow func(context.Context, queue) error) {
	for backoff := (retry.Backoff{Max: 30 * time.Second}); ; backoff.Wait(ctx) {
		err := follow(ctx, q)
		if ctx.Err() != nil || errors.Is(err, agentclient.ErrStopped) || errors.Is(err, agentclient.ErrClosed) {
			return
		}
		g.member.manager.GetLogger().Error(err, "Cannot watch Tenure, so objects that change hands are not requeued; trying again", "kind", g.kind.Kind)
	}
}

func (g *Guard) followHolds(ctx context.Context, q queue) error {
	for hold, err := range g.member.WatchHolds(ctx) {
		if err != nil {
			return err
		}
		// The wrapper's own acquires and releases need no requeue, which would have it take an absent object over and over.
		own := hold.Type == agentclient.Gained && hold.Reason == tenurev1.Claim_ACQUIRED || errors.Is(hold.Cause, agentclient.ErrReleased)
		if request, ours := g.requestFor(hold.Object); ours && !own {
			g.waitlist.noteChange(request)
			q.Add(request)
		}
	}
	return nil
}

func (g *Guard) followClaims(ctx context.Context, q queue) error {
	kind := g.kind.Canonical()
	filter := agentclient.ClaimFilter{Cluster: kind.Cluster, Group: cmp.Or(kind.Group, api.CoreGroup), Kind: kind.Kind, PlainOnly: true}
	for change, err := range g.member.tenure.WatchClaims(ctx, filter) {
		if err != nil {
			return err
		}
		request, _ := g.requestFor(api.ObjectFromProto(change.Claim.GetObject()))
		switch {
		case change.Type == agentclient.Synced: // a snapshot does not show what came free before it
			g.requeueWaiting(q)
		case change.Type == agentclient.Removed:
			if g.waitlist.noteChange(request) {
				q.Add(request)
			}
		case change.Claim.GetState() == tenurev1.Claim_RESERVED && change.Claim.GetAgent() == g.member.config.Agent:
			// If the object was deleted while nobody held it, this is all that is left to tell of it.
			g.waitlist.noteChange(request)
			q.Add(request)
		}
	}
	return nil
}

func (g *Guard) followActivity(ctx context.Context, q queue) error {
	return g.member.WhileActive(tokenless.Mark(ctx), func(ctx context.Context, _ int64) error {
		g.requeueWaiting(q)
		<-ctx.Done()
		return nil
	})
}

func (g *Guard) requeueWaiting(q queue) {
	for _, request := range g.waitlist.noteChangeOfAll() {
		q.Add(request)
	}
}

// requestFor also reports whether the object is of the guard's kind.
func (g *Guard) requestFor(object agentclient.Object) (reconcile.Request, bool) {
	request := reconcile.Request{NamespacedName: types.NamespacedName{Namespace: object.Namespace, Name: object.Name}}
	return request, g.objectFor(request).Canonical() == object.Canonical()
}

func (g *Guard) objectFor(request reconcile.Request) agentclient.Object {
	object := g.kind
	object.Namespace, object.Name = request.Namespace, request.Name
	return object
}
