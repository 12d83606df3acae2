package engine

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Activate applies a policy's config to the objects that wait for it: at most limit
// of them, unless that is 0. Each transaction counts its objects under the request's
// ID, so a retry, even a concurrent one, goes on where the first try has got to.
func (e *Engine) Activate(ctx context.Context, name api.PolicyName, limit int64, requestID string, allowed rules.PolicyCheck) (*tenurev1.ActivatePolicyResponse, error) {
	if requestID == "" {
		requestID = rand.Text()
	}
	filter := read.Filter{Policy: name, HasPending: true, Pending: true}
	var activated int64
	var after store.Key
	for {
		var last store.Key
		o := e.decider.One(ctx, func(tx *decide.Tx, now time.Time) error {
			s := tx.Snapshot()
			tx.PolicySet()
			p := s.Policy(name)
			if err := allowed.Check(name, p); err != nil {
				return err
			}
			if p == nil {
				return rules.NoSuchPolicy(name)
			}
			rollouts, step, err := rules.Step(tx.Rollouts(name), p, requestID)
			if err != nil {
				return err
			}
			for entry := range filter.Candidates(s, after) {
				if tx.Full() || limit > 0 && step.Activated >= limit {
					break
				}
				last = entry.Key
				// Try it on a copy first, so that the objects that are passed over take no guards.
				if !rules.Activate(e.records.Settled(s, entry, now).Record, name) {
					continue
				}
				r := tx.Load(entry.Key.Object(), now)
				rules.Activate(r.Record, name)
				tx.Save(r, now)
				step.Activated++
			}
			activated = step.Activated
			if tx.Writes() {
				tx.PutRollouts(name, rollouts)
			}
			return nil
		})
		if o.Err != nil {
			return nil, o.Err
		}
		after = last
		if o.Revision == 0 {
			s := o.Tx.Snapshot()
			return &tenurev1.ActivatePolicyResponse{Activated: activated, Remaining: present.NewPolicies(s).Status(s.Policy(name)).Pending}, nil
		}
	}
}
