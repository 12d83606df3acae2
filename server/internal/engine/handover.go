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

// Give transfers a claim for its holder.
func (e *Engine) Give(ctx context.Context, uid string, object api.Object, token int64, to rules.Destination) (*tenurev1.Claim, error) {
	return e.applyTo(ctx, object, func(tx *decide.Tx, r read.Record, now time.Time) (bool, error) {
		err := rules.Give(tx, r.Record, uid, token, to, now)
		return err == nil, err
	})
}

// Transfer transfers a claim for an operator.
func (e *Engine) Transfer(ctx context.Context, actor string, object api.Object, etag string, to rules.Destination) (*tenurev1.Claim, error) {
	return e.applyTo(ctx, object, func(tx *decide.Tx, r read.Record, now time.Time) (bool, error) {
		if err := checkClaimEtag(tx, r, etag); err != nil {
			return false, err
		}
		err := rules.Transfer(tx, r.Record, to, actor, now)
		return err == nil, err
	})
}

// Revoke frees a claim for an operator.
func (e *Engine) Revoke(ctx context.Context, actor string, object api.Object, etag string) (*tenurev1.Claim, error) {
	return e.applyTo(ctx, object, func(tx *decide.Tx, r read.Record, now time.Time) (bool, error) {
		if err := checkClaimEtag(tx, r, etag); err != nil {
			return false, err
		}
		return rules.Revoke(tx, r.Record, actor, now)
	})
}

// Cancel withdraws a member's request to preempt.
func (e *Engine) Cancel(ctx context.Context, uid string, object api.Object) (*tenurev1.Claim, error) {
	return e.applyTo(ctx, object, func(_ *decide.Tx, r read.Record, _ time.Time) (bool, error) {
		return rules.Cancel(r.Record, uid), nil
	})
}

func checkClaimEtag(tx *decide.Tx, r read.Record, given string) error {
	return rules.CheckEtag(given, present.Etag(tx.Snapshot(), r.ChangedAt()), "the claim on "+r.Object.String())
}
