package engine

import (
	"context"
	"errors"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// rematchTimeout is how long a policy call waits for its change to reach every object.
const rematchTimeout = 10 * time.Second

var errEarlierChange = api.Errorf(api.ReasonStoreUnavailable,
	"an earlier change to the policies for these kinds has yet to reach every object, so nothing was changed; try again later")

// ChangePolicies makes edits take effect together, and says what that does to objects.
func (e *Engine) ChangePolicies(ctx context.Context, edits []rules.PolicyEdit, validateOnly bool) (*tenurev1.ApplyPoliciesResponse, error) {
	plan, snapshot, err := e.storeEdits(ctx, edits, validateOnly)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(rematchTimeout)
	resp := &tenurev1.ApplyPoliciesResponse{Settled: true}
	resp.Changes, resp.ChangeCount = present.Preview(e.records, snapshot, plan, time.Now())
	if !validateOnly {
		if later, err := e.awaitRematch(ctx, plan.AwaitedVersions(), resp.ChangeCount, deadline); err != nil {
			resp.Settled = false // The change is stored, and the work goes on.
		} else {
			snapshot = later
		}
	}
	policies := present.NewPolicies(snapshot)
	for i, p := range plan.Results {
		if p != nil {
			resp.Policies = append(resp.Policies, policies.Policy(p, edits[i].Config))
		}
	}
	return resp, nil
}

// storeEdits plans edits, and stores them once every earlier change to the same kinds has
// reached its objects. It returns the plan, and the snapshot that it was made on.
func (e *Engine) storeEdits(ctx context.Context, edits []rules.PolicyEdit, validateOnly bool) (*rules.PolicyPlan, *store.Snapshot, error) {
	deadline := time.Now().Add(api.MaxWait)
	for {
		var plan *rules.PolicyPlan
		o := e.decider.One(ctx, func(tx *decide.Tx, now time.Time) (err error) {
			s, set := tx.Snapshot(), tx.PolicySet()
			if err := rules.CheckPolicyFormat(s.Format(), edits); err != nil {
				return err
			}
			etag := func(version int64) string { return present.Etag(s, version) }
			plan, err = rules.PlanPolicies(s, edits, etag, now)
			switch {
			case err != nil || len(plan.Regions) == 0:
				return err
			case validateOnly:
				return writePlan(tx.DryRun(), plan, now)
			case rules.MustWait(set, plan.Regions):
				return errEarlierChange
			default:
				return writePlan(tx, plan, now)
			}
		})
		if o.Err == nil {
			return plan, o.Tx.Snapshot(), nil
		}
		if !errors.Is(o.Err, errEarlierChange) || o.Tx == nil || !time.Now().Before(deadline) {
			return nil, nil, o.Err
		}
		if err := e.hub.AwaitChange(ctx, o.Tx, deadline); err != nil {
			return nil, nil, err
		}
	}
}

func writePlan(tx *decide.Tx, plan *rules.PolicyPlan, now time.Time) error {
	for _, p := range plan.Put {
		tx.PutPolicy(p)
	}
	for _, agent := range plan.NewAgents(tx, now) {
		tx.PutAgent(agent)
	}
	for id, config := range plan.Configs {
		tx.PutConfig(id, config) // even one that is stored, since a sweep may be about to remove it
	}
	for _, name := range plan.Removed {
		tx.DeletePolicy(name)
	}
	if size := tx.Size(); size > api.MaxAtomicBytes {
		return api.OverLimit("policies", "would take %d bytes to store and the limit for one apply is %d; split them, or shorten the configs",
			size, api.MaxAtomicBytes)
	}
	tx.PutPolicySet(plan.NextSet(tx.PolicySet()))
	return nil
}
