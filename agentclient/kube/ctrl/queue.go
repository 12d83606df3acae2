package ctrl

import (
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// NewQueue is the NewQueue of the guarded controller's options. Its queue hands out only the objects that this
// replica holds. So the others do not count as reconciles, in the controller's metrics or in its log.
// It is a priority queue if the manager's options set UsePriorityQueue.
func (g *Guard) NewQueue(
	name string, limiter workqueue.TypedRateLimiter[reconcile.Request],
) workqueue.TypedRateLimitingInterface[reconcile.Request] {
	if use := g.member.manager.GetControllerOptions().UsePriorityQueue; use != nil && *use {
		return heldPriorityQueue{priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) { o.RateLimiter = limiter }), g}
	}
	return heldQueue{workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[reconcile.Request]{Name: name}), g}
}

type heldQueue struct {
	queue
	guard *Guard
}

func (q heldQueue) Get() (reconcile.Request, bool) {
	for {
		if request, shutdown := q.queue.Get(); shutdown || q.guard.admits(q.queue, request) {
			return request, shutdown
		}
	}
}

type heldPriorityQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
	guard *Guard
}

func (q heldPriorityQueue) Get() (reconcile.Request, bool) {
	request, _, shutdown := q.GetWithPriority()
	return request, shutdown
}

func (q heldPriorityQueue) GetWithPriority() (reconcile.Request, int, bool) {
	for {
		if request, priority, shutdown := q.PriorityQueue.GetWithPriority(); shutdown || q.guard.admits(q.PriorityQueue, request) {
			return request, priority, shutdown
		}
	}
}

// admits reports whether the controller is to get a request. If not, it is done with it.
// A request that fails goes through, so that the wrapper reports the error and the controller retries it.
func (g *Guard) admits(q queue, request reconcile.Request) bool {
	started := g.ctx.Load()
	if started == nil {
		return true
	}
	ctx := log.IntoContext(*started, log.FromContext(*started, "namespace", request.Namespace, "name", request.Name))
	if ready, err := g.core.Prepare(ctx, request.NamespacedName); ready || err != nil && ctx.Err() == nil {
		return true
	}
	q.Forget(request)
	q.Done(request)
	return false
}
