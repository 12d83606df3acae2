package agentclient

import (
	"context"
	"sync"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
)

// tracker runs the state machine of one registration. It has the one lock, under which it applies an
// event and carries out its effects. It decides nothing, and makes no call itself: it ends contexts,
// wakes goroutines and fills queues, none of which can block.
type tracker struct {
	*memberConn
	outbox outbox

	// work is the parent of the claims' contexts. It ends with the lease, or before it when the member stops.
	work     context.Context
	stopWork context.CancelCauseFunc
	running  runningWork // added to only under the lock, and while work lasts

	heartbeatNow chan struct{}

	mu        sync.Mutex // guards the rest, and what changes in claims
	machine   *holds.Machine
	active    *activation // nil while paused
	stopWatch func()      // ends the running watch of claims
	readers   map[*holdReader]struct{}
	waiting   map[holds.Key]chan struct{} // closed when the object next changes
	activated signal
	givenUp   signal // a user has called Release, Disown or Transfer
	resumed   signal
	answered  signal   // a heartbeat has been
	busy      bool     // as in that answer
	successor *tracker // the one that has taken over, whose lock comes after this one's
}

// outbox queues the calls that the machine asks for. Its methods do not block.
type outbox interface {
	release(*holds.Release)
	cancelPreemption(holds.Key)
}

// activation is one stretch of time in which a member may work.
type activation struct {
	token int64
	ctx   context.Context
	end   context.CancelCauseFunc
}

// newTracker returns a tracker that needs an outbox before it is given any hold.
func newTracker(conn *memberConn, sharded bool) *tracker {
	t := &tracker{
		memberConn:   conn,
		heartbeatNow: make(chan struct{}, 1),
		machine:      holds.New(holds.Config{Sharded: sharded, TTL: conn.lease.ttl, Term: conn.lease.term(), Registered: conn.lease.origin}),
		stopWatch:    func() {},
		readers:      map[*holdReader]struct{}{},
		waiting:      map[holds.Key]chan struct{}{},
	}
	t.work, t.stopWork = context.WithCancelCause(conn.lease.ctx)
	return t
}

// err says why no more work may be done under this registration, or is nil. It needs no lock.
func (t *tracker) err() error {
	t.lease.check()
	if t.work.Err() == nil {
		return nil
	}
	return context.Cause(t.work)
}

func (t *tracker) apply(event holds.Event) holds.Next {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.applyLocked(event)
}

// applyLocked gives the machine one event, carries out its effects, and returns the caller's next step.
func (t *tracker) applyLocked(event holds.Event) holds.Next {
	// The lease ends by the clock, and under no lock, so the machine hears of that before whatever event comes next.
	stopped := t.err()
	if stopped != nil && !t.machine.Stopped() {
		t.machine.Apply(&holds.WorkStopped{})
	}
	effects := t.machine.Apply(event)
	t.updateContexts(&effects, stopped)
	t.startCalls(&effects)
	t.wakeCallers(&effects)
	return effects.Next
}

// updateContexts begins and ends claims and activations. If work has stopped, that is the cause of every end.
func (t *tracker) updateContexts(effects *holds.Effects, stopped error) {
	if effects.Paused {
		t.active.end(t.machine.PausedError())
		t.active = nil
		t.log.Info("paused", "by", t.machine.Member().GetPausedBy())
	}
	for _, hold := range effects.Begun {
		hold.Handle = &Claim{tracker: t, hold: hold}
	}
	for _, ending := range effects.Ended {
		cause := stopped
		if cause == nil {
			cause = causeOf(ending)
		}
		claimOf(ending.Hold).end(cause)
	}
	if effects.Activated {
		ctx, end := t.lease.child(t.work)
		t.active = &activation{token: t.machine.Member().GetActiveToken(), ctx: ctx, end: end}
		t.activated.fire()
		t.log.Info("active", "token", t.active.token)
	}
}

func causeOf(ending holds.Ending) error {
	switch {
	case ending.Drain != nil:
		return newDrainError(ending.Hold.Object(), ending.Drain)
	case ending.Refusal != nil:
		return ending.Refusal
	case ending.Stale:
		return ErrStaleToken
	default:
		return ErrReleased
	}
}

func (t *tracker) startCalls(effects *holds.Effects) {
	if !effects.RenewFrom.IsZero() {
		t.lease.renew(effects.RenewFrom)
	}
	for _, release := range effects.Releases {
		release.Done = make(chan struct{})
		t.outbox.release(release)
	}
	for _, key := range effects.Cancellations {
		t.outbox.cancelPreemption(key)
	}
	if effects.HeartbeatNow {
		t.requestHeartbeat()
	}
	if effects.WatchStalled {
		t.log.Warn("a claim is draining, and the watch has not shown it; starting the watch again")
	}
	if effects.RestartWatch {
		t.stopWatch()
	}
}

func (t *tracker) wakeCallers(effects *holds.Effects) {
	if effects.Resumed {
		t.resumed.fire()
		t.log.Info("resumed")
	}
	for _, key := range effects.Wake {
		close(t.waiting[key])
		delete(t.waiting, key)
	}
	for reader := range t.readers {
		for _, key := range effects.Changed {
			reader.noteChange(key, t.machine.Hold(key))
		}
	}
}

// requestHeartbeat makes the next heartbeat leave at once. It needs no lock.
func (t *tracker) requestHeartbeat() {
	select {
	case t.heartbeatNow <- struct{}{}:
	default:
	}
}

// awaitChange gives up the lock until an object changes. It must follow each step that says so.
func (t *tracker) awaitChange(ctx context.Context, key holds.Key) error {
	changed := t.waiting[key]
	if changed == nil {
		changed = make(chan struct{})
		t.waiting[key] = changed
	}
	return t.awaitUnlocked(ctx, changed)
}

// awaitUnlocked is await for a caller that has the lock, which it gives up meanwhile.
func (t *tracker) awaitUnlocked(ctx context.Context, done <-chan struct{}) error {
	t.mu.Unlock()
	defer t.mu.Lock()
	return t.await(ctx, done)
}

// await waits for done, unless the caller gives up or the registration's work ends first.
func (t *tracker) await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-t.work.Done():
		return t.err()
	}
}
