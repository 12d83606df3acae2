package guard

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"

	"github.com/tenure-cp/tenure/agentclient/internal/retry"
)

const (
	// choreWorkers bounds the requests that a guard has in flight while objects change hands.
	choreWorkers = 16
	// deletionGrace is how long the controller has to ask for a deleted object. After that, its predicates have hidden the deletion.
	deletionGrace = 5 * time.Second
)

// Start has the guard queue objects for a controller until ctx ends. The guard logs to the context's logger.
// The function that Start returns waits until the guard has stopped.
func (g *Guard) Start(ctx context.Context, queue Queue) (wait func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queues = append(g.queues, queue)
	if g.chores != nil {
		return func() {} // it serves a second controller
	}
	chores := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[Key](10*time.Millisecond, time.Minute))
	g.chores = chores
	context.AfterFunc(ctx, chores.ShutDown)
	var running sync.WaitGroup
	for range choreWorkers {
		running.Go(func() { g.doChores(ctx, chores) })
	}
	for _, follow := range []func(context.Context) error{g.followHolds, g.followClaims, g.followActivity} {
		running.Go(func() { keepFollowing(ctx, follow) })
	}
	running.Go(func() {
		for retry.Sleep(ctx, time.Minute) {
			g.forgetEnded()
		}
	})
	return running.Wait
}

// Started reports whether [Guard.Start] has been called.
func (g *Guard) Started() bool { return len(g.controllers()) > 0 }

func (g *Guard) controllers() []Queue {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.queues
}

func (g *Guard) addChore(key Key, after time.Duration) {
	g.mu.Lock()
	chores := g.chores
	g.mu.Unlock()
	if chores != nil {
		chores.AddAfter(key, after)
	}
}

// AwaitRoom returns once few chores are waiting, or false if ctx ends first. A queue keeps the memory of its longest line.
func (g *Guard) AwaitRoom(ctx context.Context) bool {
	g.mu.Lock()
	chores := g.chores
	g.mu.Unlock()
	for chores.Len() > 8*choreWorkers && retry.Sleep(ctx, 10*time.Millisecond) {
		continue
	}
	return ctx.Err() == nil
}

// lookAgain makes a chore of an object, whatever was settled or refused before.
func (g *Guard) lookAgain(key Key, after time.Duration) {
	g.waitlist.noteChange(key)
	if h := g.holdOn(key); h != nil {
		h.news.Add(1)
	}
	g.addChore(key, after)
}

func (g *Guard) requeue(key Key) {
	for _, queue := range g.controllers() {
		queue.Add(key)
	}
}

func (g *Guard) doChores(ctx context.Context, chores workqueue.TypedRateLimitingInterface[Key]) {
	for {
		key, closed := chores.Get()
		if closed || ctx.Err() != nil {
			return
		}
		log := logr.FromContextOrDiscard(ctx).WithValues("namespace", key.Namespace, "name", key.Name)
		if err := g.doChore(logr.NewContext(ctx, log), key); err != nil && ctx.Err() == nil {
			log.Error(err, "Cannot take the object; trying again")
			chores.AddRateLimited(key)
		} else {
			chores.Forget(key)
		}
		chores.Done(key)
	}
}

func (g *Guard) doChore(ctx context.Context, key Key) error {
	// That one controller has had the object says nothing of another.
	lone := len(g.controllers()) == 1
	// A running request looks for a chore as it ends. This one would only wait for it, and keep a worker from the rest.
	if h := g.holdOn(key); h != nil && lone {
		if _, running := g.requests.lookUp(key); running || h.settled() {
			return nil
		}
	}
	c := &call{Guard: g, key: key, isChore: true}
	if err := c.run(ctx); err != nil || !c.ready || !c.inCache {
		return err
	}
	if asked, running := g.requests.lookUp(key); asked && (!lone || !running && !c.hold.settled()) {
		g.requeue(key)
	}
	return nil
}

// finishDeletion is a chore's last step for a held object that is gone.
func (c *call) finishDeletion(ctx context.Context) error {
	seen := c.hold.deletedAt.Load()
	switch {
	case c.hold.sawDeletion: // the work is retrying
		c.settle()
	case seen == nil: // it went while this member did not hold it, so the controller will never hear of it otherwise
		c.requeue(c.key)
	case time.Since(*seen) < deletionGrace, time.Since(*seen) < deletionMemory && c.controllersAreBusy():
		c.retryAfter = deletionGrace
	default:
		return c.disown(ctx)
	}
	return nil
}

func (g *Guard) controllersAreBusy() bool {
	return slices.ContainsFunc(g.controllers(), func(queue Queue) bool { return queue.Len() > 0 })
}

// Touch has an object's holder reconcile it.
func (g *Guard) Touch(ctx context.Context, key Key) error {
	if g.holdOn(key) != nil {
		g.requeue(key)
		return nil
	}
	if g.WatchOnly {
		return fmt.Errorf("cannot touch %s, since its guard only watches; raise the event on every replica instead", g.objectFor(key))
	}
	if err := g.Objects.MergePatch(ctx, key, metadataPatch{Annotations: map[string]string{g.keys.Touched: rand.Text()}}.encode()); err != nil {
		return fmt.Errorf("touch %s: %w", g.objectFor(key), err)
	}
	return nil
}
