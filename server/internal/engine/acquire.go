package engine

import (
	"context"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/limit"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Want is a member's request for one object.
type Want struct {
	Object api.Object
	Terms  rules.Terms
}

// Grant is what came of a [Want]: a claim or an error.
type Grant struct {
	Claim *tenurev1.Claim
	Err   error
}

// Acquire grants an object. While another has it, it waits for up to wait.
func (e *Engine) Acquire(ctx context.Context, uid string, want Want, wait time.Duration) (*tenurev1.Claim, error) {
	var restored bool
	for deadline := time.Now().Add(wait); ; {
		r := e.acquire(ctx, uid, []Want{want})[0]
		// A member that is paused only because of a restore will be activated, so that can be waited for too.
		restored = api.ReasonOf(r.outcome.err) == api.ReasonMemberPaused && (restored || r.outcome.tx.OnHold())
		if r.outcome.err == nil || !restored && !rules.Waitable(r.outcome.err) || !time.Now().Before(deadline) {
			e.countConflict(uid, r)
			return r.claim()
		}
		if api.ReasonOf(r.outcome.err) == api.ReasonClaimDraining {
			want.Terms.Preempt = false // The request stands. Making it again would undo a cancellation.
		}
		// The refusal stands until something that it read changes, the waiter's own lease included.
		if err := limit.StandAside(ctx, func() error { return e.hub.awaitChange(ctx, r.outcome.tx, deadline) }); err != nil {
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

func (e *Engine) acquire(ctx context.Context, uid string, wants []Want) []ruled {
	return e.apply(ctx, len(wants), func(i int) api.Object { return wants[i].Object },
		func(i int, tx *store.Tx, r record, now time.Time) (bool, error) {
			return rules.Acquire(tx, r.Record, uid, wants[i].Terms, now)
		})
}

// AcquireAll grants several objects in one transaction, or gives each an error.
func (e *Engine) AcquireAll(ctx context.Context, b Batch) ([]Grant, error) {
	uid, wants := b.UID, b.Wants
	results := make([]ruled, len(wants))
	var changed map[store.Key]bool
	var refused bool
	o := e.decide(ctx, func(tx *store.Tx, now time.Time) error {
		// An object that is named twice has one record, and the second item sees the first.
		records, room := make(map[store.Key]record, len(wants)), e.room()
		changed, refused = make(map[store.Key]bool, len(wants)), false
		for i, want := range wants {
			r, seen := records[store.ObjectKey(want.Object)]
			if !seen {
				r = e.load(tx, want.Object, now)
				records[r.key] = r
			}
			owner := r.Agent
			granted, err := rules.Acquire(tx, r.Record, uid, want.Terms, now)
			if granted && err == nil {
				err = room.admit(tx.Snapshot(), r, owner)
			}
			results[i] = ruled{record: r, outcome: outcome{tx: tx, err: err}}
			changed[r.key], refused = changed[r.key] || granted, refused || err != nil
		}
		for key, r := range records {
			if changed[key] && !refused {
				r.save(tx, now)
			}
		}
		if size := tx.Size(); size > api.MaxAtomicBytes {
			return api.OverLimit("items", "would take %d bytes to store and the limit for an atomic batch is %d; split it, or shorten the configs",
				size, api.MaxAtomicBytes)
		}
		return nil
	})
	if o.err != nil {
		return nil, o.err
	}
	for i := range results {
		if changed[results[i].key] {
			results[i].outcome.revision = o.revision
		}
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

func (e *Engine) grants(b Batch, results []ruled) []Grant {
	out, p := make([]Grant, len(results)), &presenter{brief: b.Brief, numberConfigs: b.NumberConfigs}
	for i, r := range results {
		e.countConflict(b.UID, r)
		out[i].Claim, out[i].Err = r.presentWith(p)
	}
	return out
}
