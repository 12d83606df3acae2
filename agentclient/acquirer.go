package agentclient

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tenure-cp/tenure/agentclient/internal/batch"
	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
)

// acquirer takes each caller's acquire through the steps that the machine names, on the caller's goroutine.
type acquirer struct {
	tracker *tracker
	queue   *batch.Queue[queuedWant]
}

func newAcquirer(t *tracker) *acquirer {
	a := &acquirer{tracker: t}
	a.queue = batch.New(batchLimits, a.sendQueued)
	return a
}

// sender gives every want an answer, or returns an error if the caller or the registration ended first.
type sender func(context.Context, []*holds.Want) error

// acquire gives every want of the call a hold or an error.
func (a *acquirer) acquire(ctx context.Context, call *holds.Acquire, send sender) {
	t := a.tracker
	if err := a.checkFormat(ctx, call.Wants); err != nil && call.Atomic {
		failUndecided(call.Wants, err)
		return
	}
	t.mu.Lock()
	err := a.followSteps(ctx, call, send)
	if err != nil {
		t.applyLocked(&holds.AcquireAbandoned{Call: call})
	}
	t.mu.Unlock()

	for _, w := range call.Wants {
		if w.Err != nil {
			w.Err = refusalOf(w.Object, translate(context.Background(), w.Err))
		}
	}
	failUndecided(call.Wants, err)
}

// checkFormat fails the wants that the store's format does not allow, and returns the error of the first.
func (a *acquirer) checkFormat(ctx context.Context, wants []*holds.Want) (first error) {
	client := a.tracker.client
	if client.format.raised.Load() {
		return nil
	}
	for _, w := range wants {
		field := newFieldIn(&w.Item)
		if field == "" || w.Decided() {
			continue
		}
		if first == nil {
			first = translate(ctx, client.format.require(ctx, client.conn, field))
		}
		w.Err = first
	}
	return first
}

// followSteps goes on until every want is decided, or says why it had to stop. It gives up the lock while it waits.
func (a *acquirer) followSteps(ctx context.Context, call *holds.Acquire, send sender) error {
	t := a.tracker
	pacing := retryPacing{backoff: retry.Backoff{Max: time.Second / 4}}
	next := t.applyLocked(&holds.AcquireStarted{Call: call})
	for {
		switch next.Step {
		case holds.AwaitChange:
			if err := t.awaitChange(ctx, next.Key); err != nil {
				return err
			}
			next = t.applyLocked(&holds.AcquireWoken{Call: call})
		case holds.AwaitUser:
			// Only a call for a single object may wait.
			bounded, cancel := context.WithDeadline(ctx, call.Wants[0].Until)
			timedOut := t.awaitChange(bounded, next.Key) != nil
			cancel()
			if err := cmp.Or(ctx.Err(), t.err()); timedOut && err != nil {
				return err
			}
			next = t.applyLocked(&holds.AcquireWoken{Call: call, TimedOut: timedOut})
		case holds.Ask:
			t.mu.Unlock()
			err := a.ask(ctx, call.Asks, send, &pacing)
			t.mu.Lock()
			if err := cmp.Or(err, t.err()); err != nil {
				return err
			}
			next = t.applyLocked(&holds.AcquireAnswered{Call: call})
		default:
			return nil
		}
	}
}

// retryPacing spaces out the rounds of one call.
type retryPacing struct {
	pauses     bool          // before the next round
	retryAfter time.Duration // that the server asked for in it
	backoff    retry.Backoff
}

// ask sends one round, after a pause if the last one failed.
func (a *acquirer) ask(ctx context.Context, wants []*holds.Want, send sender, pacing *retryPacing) error {
	if pacing.pauses {
		bounded, cancel := within(ctx, a.tracker.work)
		waited := retry.Sleep(bounded, pacing.retryAfter) && pacing.backoff.Wait(bounded)
		cancel()
		if !waited {
			return cmp.Or(ctx.Err(), a.tracker.err())
		}
	}
	if err := send(ctx, wants); err != nil {
		a.tracker.apply(&holds.AllHoldsNeeded{}) // The request may still be granted.
		return err
	}
	// A wait that has only run out goes on at once, since it is in no queue meanwhile. One for a drain can end early.
	last := wants[len(wants)-1]
	pacing.pauses = last.AwaitsDrain || !errors.Is(last.Answer.Err, holds.ErrKeepWaiting)
	pacing.retryAfter, _ = retry.Postponed(last.Answer.Err)
	return nil
}

func failUndecided(wants []*holds.Want, err error) {
	for _, w := range wants {
		if !w.Decided() {
			w.Err = err
		}
	}
}
