package engine

import (
	"context"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

// Want is a member's request for one object.
type Want struct {
	Object api.Object
	Terms  rules.Terms

	preempts string // the owner that the latest decision takes the object from, if it does
}

// decide is the rule for the object itself.
func (w *Want) decide(tx *decide.Tx, r read.Record, uid string, now time.Time) (changed bool, err error) {
	if err := rules.CheckClaimFormat(tx.Snapshot().Format(), w.Object, w.Terms.NewTerms()); err != nil {
		return false, err
	}
	// An agent's own members pass the rivals that wait for a RESERVED claim. No guard shows that one of them has joined behind those.
	if r.State() == tenurev1.Claim_RESERVED && tx.Snapshot().QueueLength(w.Object) > 0 {
		tx.RequireFresh()
	}
	if rules.Preempts(r.Record, uid, w.Terms) {
		w.preempts = r.Agent
	}
	return rules.Acquire(tx, r.Record, uid, w.Terms, now)
}

// step decides on the object, or on the slot of it that the member is to have.
func (w *Want) step(tx *decide.Tx, uid string, now time.Time) (r read.Record, changed bool, err error) {
	w.preempts = ""
	r = tx.Load(w.Object, now)
	if w.Terms.Slots != 0 && rules.StoresQueues(tx.Snapshot().Format()) {
		slot := r.Object
		if slot.Slot, err = rules.ChooseSlot(tx, r.Record, uid, w.Terms, now); err != nil {
			return r, false, err
		}
		r = tx.Load(slot, now)
	}
	changed, err = w.decide(tx, r, uid, now)
	return r, changed, err
}

// Grant is what came of a [Want]: a claim or an error.
type Grant struct {
	Claim *tenurev1.Claim
	Err   error
}

// Acquire grants an object. While another has it, it waits for up to maxWait.
func (e *Engine) Acquire(ctx context.Context, uid string, want Want, maxWait time.Duration) (*tenurev1.Claim, error) {
	if maxWait > 0 {
		return e.Await(ctx, uid, want, Patience{MaxWait: maxWait})
	}
	result := e.acquire(ctx, uid, []Want{want})[0]
	e.countConflict(uid, result)
	return claimOf(result)
}

// Batch is a member's request for several objects.
type Batch struct {
	UID   string
	Wants []Want
	// Brief and NumberConfigs are as in BatchAcquireRequest.
	Brief, NumberConfigs bool
}

// AcquireEach grants several objects, each by itself.
func (e *Engine) AcquireEach(ctx context.Context, b Batch) []Grant {
	return e.grants(b, e.acquire(ctx, b.UID, b.Wants))
}

func (e *Engine) acquire(ctx context.Context, uid string, wants []Want) []decide.Result {
	results := e.decider.Take(ctx, len(wants), func(i int, tx *decide.Tx, now time.Time) (read.Record, bool, error) {
		return wants[i].step(tx, uid, now)
	})
	for i := range results {
		e.tellOfPreemption(ctx, uid, wants[i].preempts, results[i])
	}
	return results
}

// AcquireAll grants several objects in one transaction, or gives each an error. None may ask for a slot.
func (e *Engine) AcquireAll(ctx context.Context, b Batch) ([]Grant, error) {
	results, refused, err := e.decider.ApplyAll(ctx, len(b.Wants), func(i int) api.Object { return b.Wants[i].Object },
		func(i int, tx *decide.Tx, r read.Record, now time.Time) (bool, error) {
			return b.Wants[i].decide(tx, r, b.UID, now)
		})
	if err != nil {
		return nil, err
	}
	if refused {
		return AbortBatch(e.grants(b, results)), nil
	}
	return e.grants(b, results), nil
}

// AbortBatch gives an error to every item of an atomic batch in which some item has failed.
func AbortBatch(items []Grant) []Grant {
	var aborted error
	for i := 0; i < len(items) && aborted == nil; i++ {
		if items[i].Err != nil {
			aborted = api.Errorf(api.ReasonBatchAborted, "not granted, because the batch is atomic and item %d failed: %v", i, items[i].Err)
		}
	}
	for i := range items {
		if items[i].Err == nil {
			items[i] = Grant{Err: aborted}
		}
	}
	return items
}

func (e *Engine) grants(b Batch, results []decide.Result) []Grant {
	grants := make([]Grant, len(results))
	claims := present.Claims{Brief: b.Brief, NumberConfigs: b.NumberConfigs}
	for i, result := range results {
		e.countConflict(b.UID, result)
		if result.Err != nil {
			grants[i].Err = result.Err
		} else {
			grants[i].Claim = claims.Next(result.Tx.Snapshot(), result.Record)
		}
	}
	return grants
}
