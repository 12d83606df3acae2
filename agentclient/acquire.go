package agentclient

import (
	"context"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/api"
)

// Acquire takes an object, or returns a [*HeldError] that names its owner. While the member
// holds the object, it returns the same Claim without asking the server, unless
// it names a new [Source] or takes over from a policy.
//
// When the claim's context ends, stop the work and call [Claim.Release]: a drain or a pause waits
// for that call, up to the agent's drain timeout, and an eviction for the rest of the TTL.
//
// Concurrent calls leave as one batch. A call that gets no answer is repeated until ctx or the
// lease ends. If Acquire fails and the server grants the object all the same, the member releases
// it, which leaves a sticky claim reserved for the agent.
func (m *Member) Acquire(ctx context.Context, object Object, options ...AcquireOption) (*Claim, error) {
	w := newWant(object, options)
	w.UserReleases = true
	return m.acquireOne(ctx, w)
}

func (m *Member) acquireOne(ctx context.Context, w *holds.Want) (*Claim, error) {
	if w.Err != nil {
		return nil, w.Err
	}
	r, err := m.awaitRegistration(ctx, errStuck)
	if err != nil {
		return nil, err
	}
	send := r.acquirer.sendBatched
	if !w.Until.IsZero() || w.Item.GetPreempt() {
		send = r.acquirer.sendAlone
	}
	r.acquirer.acquire(ctx, singleCall(w), send)
	return claimOf(w.Hold), w.Err
}

// singleCall returns the call for one want, in one allocation.
func singleCall(w *holds.Want) *holds.Acquire {
	var single struct {
		call        holds.Acquire
		wants, asks [1]*holds.Want
	}
	single.wants[0] = w
	single.call = holds.Acquire{Wants: single.wants[:], Asks: single.asks[:0]}
	return &single.call
}

// Request asks for one object of a batch. [Wait] is refused there.
type Request struct {
	Object  Object
	Options []AcquireOption
}

// Result is what came of one [Request]: a claim or an error.
type Result struct {
	Claim *Claim
	Err   error
}

// BatchAcquire acquires any number of objects, each by itself, and returns a result for each in order.
func (m *Member) BatchAcquire(ctx context.Context, requests []Request) []Result {
	wants := batchWants(requests)
	r, err := m.awaitRegistration(ctx, errStuck)
	if err == nil {
		r.acquirer.acquire(ctx, &holds.Acquire{Wants: wants}, r.acquirer.sendBatched)
	} else {
		failUndecided(wants, err)
	}
	results := make([]Result, len(wants))
	for i, w := range wants {
		results[i] = Result{Claim: claimOf(w.Hold), Err: w.Err}
	}
	return results
}

// AcquireAtomic acquires up to 100 objects as one. It returns all of their claims in order,
// or none and the error of the first object in the way.
func (m *Member) AcquireAtomic(ctx context.Context, requests []Request) ([]*Claim, error) {
	wants := batchWants(requests)
	if err := firstError(wants); err != nil {
		return nil, err
	}
	r, err := m.awaitRegistration(ctx, errStuck)
	if err != nil {
		return nil, err
	}
	r.acquirer.acquire(ctx, &holds.Acquire{Wants: wants, Atomic: true}, r.acquirer.sendAtomic)
	if err := firstError(wants); err != nil {
		return nil, err
	}
	claims := make([]*Claim, len(wants))
	for i, w := range wants {
		claims[i] = claimOf(w.Hold)
	}
	return claims, nil
}

func batchWants(requests []Request) []*holds.Want {
	wants := make([]*holds.Want, len(requests))
	for i, request := range requests {
		w := newWant(request.Object, request.Options)
		w.UserReleases = true
		if !w.Until.IsZero() {
			w.Err = api.Invalid("wait", "is not possible in a batch; call Acquire for each object to wait for")
		}
		wants[i] = w
	}
	return wants
}

// firstError prefers the error of an item that was at fault to those of the items that fell with it.
func firstError(wants []*holds.Want) error {
	var aborted error
	for _, w := range wants {
		if w.Err == nil {
			continue
		}
		if api.ReasonOf(w.Err) != api.ReasonBatchAborted {
			return w.Err
		}
		aborted = w.Err
	}
	return aborted
}
