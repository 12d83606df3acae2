package guard

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/scope"
)

// Work is a controller's work on one object. It reports whether it has finished, with nothing to retry or come back for.
type Work func(ctx context.Context) (finished bool, err error)

// Do calls work if the member holds the object or can get it. Otherwise it returns nil, and queues the object once it is gained.
func (g *Guard) Do(ctx context.Context, key Key, work Work) error {
	return g.request(ctx, &call{Guard: g, key: key, work: work})
}

// Prepare takes the steps of [Guard.Do] short of the work, and reports whether that would run.
func (g *Guard) Prepare(ctx context.Context, key Key) (ready bool, err error) {
	c := &call{Guard: g, key: key}
	err = g.request(ctx, c)
	return c.ready, err
}

func (g *Guard) request(ctx context.Context, c *call) error {
	g.requests.begin(c.key)
	defer func() {
		g.requests.end(c.key)
		if !c.inCache {
			g.requests.forgetUnless(c.key, func() bool { return g.isCached(ctx, c.key) })
		}
		// A chore may have left the object to this call, which may have been refused just before.
		if h := g.holdOn(c.key); h != nil && !h.settled() {
			g.addChore(c.key, cacheDelay)
		}
	}()
	return c.run(ctx)
}

// call is one request of the controller, or one chore. It goes through these steps, and may stop at each:
//
//  1. Read the object from Kubernetes (observe).
//  2. Decide whether to ask Tenure for it (shouldAsk).
//  3. Acquire it, or put it on the waitlist (acquire).
//  4. Stamp it and its children, and wait for the cache to show that (prepare).
//  5. Do the work, and give up the claim if the object is gone (doWork).
type call struct {
	*Guard
	key     Key
	work    Work // nil stops after step 4
	isChore bool

	observation
	known      *hold // the hold that was the reason to ask, if one was
	hold       *hold
	news       int32         // that of the hold, before the observation
	ready      bool          // it got through step 4
	retryAfter time.Duration // if it did not, when a chore should look again; 0 if an event will say
}

func (c *call) run(ctx context.Context) (err error) {
	c.news = 1
	if h := c.holdOn(c.key); h != nil {
		c.news = h.news.Load()
	}
	c.observation, err = c.observe(ctx, c.key)
	if err == nil {
		err = c.acquireIfWanted(ctx)
	}
	if errors.Is(err, errHoldEnded) {
		err = c.acquireIfWanted(ctx)
	}
	if c.retryAfter > 0 {
		c.addChore(c.key, c.retryAfter)
	}
	switch {
	case c.ready:
		return err // it is the work's
	case errors.Is(err, ErrUnreadable):
		// Its claim stays, since it may be for another of the agent's processes.
		logr.FromContextOrDiscard(ctx).Info("Skipping the object", "reason", err.Error())
		return nil
	case errors.Is(err, errElsewhere), errors.Is(err, agentclient.ErrStopped):
		return nil
	default:
		return err
	}
}

// errHoldEnded says that a call must decide again. The hold may have been taken away on purpose, and an acquire would undo that.
var errHoldEnded = errors.New("the hold ended while the call waited for its turn")

func (c *call) acquireIfWanted(ctx context.Context) error {
	if ask, err := c.shouldAsk(ctx); !ask {
		return err
	}
	return c.acquire(ctx)
}

// do runs fn under the known hold, or else acquires the object.
func (c *call) do(ctx context.Context, fn func(context.Context, *agentclient.Claim) error, options []agentclient.AcquireOption) error {
	if c.known == nil {
		return c.Member.Do(ctx, c.objectFor(c.key), fn, options...)
	}
	if called, err := c.known.claim.Do(ctx, fn); called || err != nil {
		return err
	}
	return errHoldEnded
}

func (c *call) acquire(ctx context.Context) error {
	terms := scope.Terms{Holder: c.Family.Holder, Adopters: c.Family.Adopters()}
	options := c.Acquire
	if c.object != nil {
		terms.Adopted, terms.ShardKey = c.adopts(c.object), c.shardKeyOf(c.object)
	}
	if terms.ShardKey != "" {
		options = append(slices.Clip(options), agentclient.ShardKey(terms.ShardKey))
	}
	if c.Weight != nil && c.inCache {
		options = append(slices.Clip(options), agentclient.Weight(c.weight()))
	}
	err := c.do(ctx, func(ctx context.Context, claim *agentclient.Claim) error {
		c.hold = c.noteHold(c.key, claim)
		c.waitlist.remove(c.key)
		terms.Marked = &c.hold.marked
		err := c.whileHeld(scope.Begin(kube.WithClaim(context.WithValue(ctx, claimKey{}, claim), claim), terms))
		if cause := claim.Err(); err != nil && cause != nil && !errors.Is(cause, agentclient.ErrReleased) {
			logr.FromContextOrDiscard(ctx).V(1).Info("The hold ended during a reconcile; the next holder goes on", "cause", cause, "error", err)
			return nil
		}
		return err
	}, options)
	switch held, isHeld := errors.AsType[*agentclient.HeldError](err); {
	case c.hold != nil:
		c.forgetIfEnded(c.key)
		return err
	case isHeld, errors.Is(err, agentclient.ErrMemberPaused):
		if c.Observer != nil {
			c.Observer.Refused(err)
		}
		c.waitForChange(ctx, err.Error(), isHeld && held.Agent == c.Fence.Agent)
		return nil
	default:
		c.waitlist.noteChange(c.key) // no answer came, so the next call must ask again
		return err
	}
}

func (c *call) whileHeld(ctx context.Context) (err error) {
	if c.ready, err = c.prepare(ctx); !c.ready {
		if !c.isChore && c.hold.settled() {
			c.hold.news.Add(1) // the controller is owed this request
		}
		return err
	}
	if c.inCache && c.news == c.hold.news.Load() {
		c.hold.deletedAt.Store(nil)
		c.hold.sawDeletion = false
	}
	switch {
	case c.work != nil:
		return c.doWork(ctx)
	case c.isChore && !c.inCache:
		return c.finishDeletion(ctx)
	default:
		return nil
	}
}

func (c *call) doWork(ctx context.Context) error {
	c.settle()
	c.hold.sawDeletion = !c.inCache
	finished, err := c.work(ctx)
	if !finished || c.inCache {
		return err
	}
	// The work has finished with an object that it could not find. It may have made one meanwhile.
	now, disownErr := c.observe(ctx, c.key)
	if disownErr == nil && !now.inCache && (now.object == nil || c.object != nil) {
		disownErr = c.disown(ctx)
	}
	if disownErr != nil {
		return disownErr // alone, since a terminal error beside it would stop the retry
	}
	return err
}

func (c *call) settle() { c.hold.handled.Store(min(c.news, c.hold.news.Load())) }

func (c *call) disown(ctx context.Context) error {
	c.cached.Delete(c.key)
	if c.hold.claim.Policy() != (agentclient.PolicyName{}) {
		c.settle()
		return nil // it ends when the object's reporter forgets it
	}
	return c.hold.claim.Disown(ctx)
}
