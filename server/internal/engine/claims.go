package engine

import (
	"context"
	"errors"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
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
	results := e.apply(ctx, len(holds), func(i int) api.Object { return holds[i].Object },
		func(i int, _ *store.Tx, r record, now time.Time) (bool, error) {
			return rules.Release(r.Record, uid, holds[i].Token, holds[i].Disown, now), nil
		})
	out := make([]Released, len(results))
	for i, r := range results {
		out[i] = Released{OK: r.changed && r.outcome.err == nil, Err: r.outcome.err}
	}
	return out
}

// Update changes the terms of a claim for its holder.
func (e *Engine) Update(ctx context.Context, uid string, object api.Object, token int64, a rules.Amendment) (*tenurev1.Claim, error) {
	return e.applyTo(ctx, object, func(tx *store.Tx, r record, _ time.Time) (bool, error) {
		return rules.Update(tx, r.Record, uid, token, a)
	}).claim()
}

// Get returns an object's claim.
func (e *Engine) Get(ctx context.Context, object api.Object) (*tenurev1.Claim, error) {
	snapshot, err := e.fresh(ctx)
	if err != nil {
		return nil, err
	}
	r := e.load(snapshot.Begin(), object, time.Now())
	if rules.Tentative(r.Record) {
		claim, err := e.applyTo(ctx, object, func(*store.Tx, record, time.Time) (bool, error) { return false, nil }).claim()
		if !errors.Is(err, store.ErrFull) { // a full store must still be readable
			return claim, err
		}
	}
	return presentClaim(snapshot, r), nil
}

// Check reports whether a live member holds an object with this token.
func (e *Engine) Check(ctx context.Context, object api.Object, token int64) (bool, error) {
	snapshot, err := e.fresh(ctx)
	if err != nil {
		return false, err
	}
	return e.load(snapshot.Begin(), object, time.Now()).HasToken(token), nil
}

// ListClaims returns one page of the claims that match a filter, in order of key.
func (e *Engine) ListClaims(ctx context.Context, f Filter, page Page) (claims []*tenurev1.Claim, next store.Key, err error) {
	snapshot, err := e.fresh(ctx)
	if err != nil {
		return nil, "", err
	}
	now := time.Now()
	claims, next = fill(page, func(yield func(store.Key, *tenurev1.Claim) bool) {
		for entry := range f.candidates(snapshot, page.After) {
			r := e.settled(snapshot, entry, now)
			if r.Drain != nil && !entry.Summary().Draining {
				r = e.unsettled(snapshot, entry) // A drain begins when it is stored, and its cause may pass before that.
			}
			if f.admits(snapshot, r.Summary()) && !yield(r.key, presentClaim(snapshot, r)) {
				return
			}
		}
	})
	return claims, next, nil
}
