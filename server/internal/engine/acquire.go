package engine

import (
	"context"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/limit"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

// Want is a member's request for one object.
type Want struct {
	Object api.Object
	Terms  rules.Terms
}

func (w *Want) decide(tx *decide.Tx, r read.Record, uid string, now time.Time) (changed bool, err error) {
	if err := rules.CheckClaimFormat(tx.Snapshot().Format(), w.Object, w.Terms.ShardKey != "", w.Terms.Weight != 0); err != nil {
		return false, err
	}
	return rules.Acquire(tx, r.Record, uid, w.Terms, now)
}

// Grant is what came of a [Want]: a claim or an error.
type Grant struct {
	Claim *tenurev1.Claim
	Err   error
}

// Acquire grants an object. While another has it, it waits for up to maxWait.
func (e *Engine) Acquire(ctx context.Context, uid string, want Want, maxWait time.Duration) (*tenurev1.Claim, error) {
	deadline := time.Now().Add(maxWait)
	var wait rules.Wait
	for {
		result := e.acquire(ctx, uid, []Want{want})[0]
		if result.Err == nil || !time.Now().Before(deadline) || !wait.Continues(result.Tx, result.Err, &want.Terms) {
			e.countConflict(uid, result)
			return claimOf(result)
		}
		// The refusal stands until something that it read changes, the waiter's own lease included.
		if err := limit.StandAside(ctx, func() error { return e.hub.AwaitChange(ctx, result.Tx, deadline) }); err != nil {
			return nil, err
		}
	}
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
	return e.decider.Apply(ctx, len(wants), func(i int) api.Object { return wants[i].Object },
		func(i int, tx *decide.Tx, r read.Record, now time.Time) (bool, error) {
			return wants[i].decide(tx, r, uid, now)
		})
}

// AcquireAll grants several objects in one transaction, or gives each an error.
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
