package engine

import (
	"context"
	"errors"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/engine/watch"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Hold names a grant to release.
type Hold struct {
	Object api.Object
	Token  int64
	Disown bool
}

// Released is what came of releasing a [Hold].
type Released struct {
	OK  bool
	Err error
}

// Release ends several holds, each by itself.
func (e *Engine) Release(ctx context.Context, uid string, holds []Hold) []Released {
	results := e.decider.Apply(ctx, len(holds), func(i int) api.Object { return holds[i].Object },
		func(i int, tx *decide.Tx, r read.Record, now time.Time) (bool, error) {
			tx.HandOnIfFree()
			return rules.Release(r.Record, uid, holds[i].Token, holds[i].Disown, now), nil
		})
	out := make([]Released, len(results))
	for i, r := range results {
		out[i] = Released{OK: r.Changed && r.Err == nil, Err: r.Err}
	}
	return out
}

// Update changes the terms of a claim for its holder.
func (e *Engine) Update(ctx context.Context, uid string, object api.Object, token int64, a rules.Amendment) (*tenurev1.Claim, error) {
	return e.applyTo(ctx, object, func(tx *decide.Tx, r read.Record, now time.Time) (bool, error) {
		if err := rules.CheckClaimFormat(tx.Snapshot().Format(), object, a.NewTerms()); err != nil {
			return false, err
		}
		return rules.Update(tx, r.Record, uid, token, a, now)
	})
}

// Get returns an object's claim.
func (e *Engine) Get(ctx context.Context, object api.Object) (*tenurev1.Claim, error) {
	snapshot, err := e.decider.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	r := e.records.Load(snapshot.Begin(), object, time.Now())
	if rules.Tentative(r.Record) {
		// Applying any rule stores such a record, even one that changes nothing.
		claim, err := e.applyTo(ctx, object, func(*decide.Tx, read.Record, time.Time) (bool, error) { return false, nil })
		if !errors.Is(err, store.ErrFull) { // a full store must still be readable
			return claim, err
		}
	}
	return present.Claim(snapshot, e.records.WithoutUnstoredDrain(snapshot, r)), nil
}

// Place returns a member's place in an object's queue, from 1, or 0 if it does not wait.
func (e *Engine) Place(ctx context.Context, object api.Object, uid string) (int32, error) {
	snapshot, err := e.decider.Latest(ctx) // It follows a Get.
	if err != nil {
		return 0, err
	}
	return rules.PlaceOf(snapshot, object, uid), nil
}

// Check reports whether a live member holds an object with this token.
func (e *Engine) Check(ctx context.Context, object api.Object, token int64) (bool, error) {
	snapshot, err := e.decider.Fresh(ctx)
	if err != nil {
		return false, err
	}
	return e.records.Load(snapshot.Begin(), object, time.Now()).HasToken(token), nil
}

// ListClaims returns one page of the claims that match a filter, in order of key.
func (e *Engine) ListClaims(ctx context.Context, f read.Filter, page read.Page) (claims []*tenurev1.Claim, next store.Key, err error) {
	snapshot, err := e.decider.Fresh(ctx)
	if err != nil {
		return nil, "", err
	}
	now := time.Now()
	claims, next = read.Fill(page, func(yield func(store.Key, *tenurev1.Claim) bool) {
		for entry := range f.Candidates(snapshot, page.After) {
			r := e.records.WithoutUnstoredDrain(snapshot, e.records.Settled(snapshot, entry, now))
			if f.Admits(snapshot, r.Summary()) && !yield(r.Key, present.Claim(snapshot, r)) {
				return
			}
		}
	})
	return claims, next, nil
}

// WatchClaims sends the claims that match a filter, and then their changes. It returns only with an error.
func (e *Engine) WatchClaims(ctx context.Context, request watch.ClaimsRequest, send watch.SendClaims) error {
	return e.hub.Claims(ctx, e.decider, request, send)
}

// applyTo applies a rule to one object, and returns the claim that it leaves.
func (e *Engine) applyTo(ctx context.Context, object api.Object, rule func(*decide.Tx, read.Record, time.Time) (bool, error)) (*tenurev1.Claim, error) {
	return claimOf(e.decider.ApplyTo(ctx, object, rule))
}

// claimOf returns the claim that a rule left, or why there is none.
func claimOf(result decide.Result) (*tenurev1.Claim, error) {
	if result.Err != nil {
		return nil, result.Err
	}
	return present.Claim(result.Tx.Snapshot(), result.Record), nil
}
