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

// ObjectReport is what a reporter says of one object.
type ObjectReport struct {
	Object api.Object
	rules.Observation
	Gone bool // then only UID and Version count
}

// Report takes in reports, each object by itself.
func (e *Engine) Report(ctx context.Context, reports []ObjectReport) error {
	// The reports of one object are decided together, so that retries cannot reorder them.
	var byObject [][]*ObjectReport
	indexes := make(map[api.Object]int, len(reports))
	for i := range reports {
		object := reports[i].Object.Canonical()
		j, seen := indexes[object]
		if !seen {
			j = len(byObject)
			indexes[object] = j
			byObject = append(byObject, nil)
		}
		byObject[j] = append(byObject[j], &reports[i])
	}
	results := e.decider.Apply(ctx, len(byObject), func(i int) api.Object { return byObject[i][0].Object },
		func(i int, tx *decide.Tx, r read.Record, now time.Time) (changed bool, err error) {
			tx.ReadPoliciesFor(r.Object)
			for _, report := range byObject[i] {
				if report.Gone {
					changed = rules.Forget(tx, r.Record, report.UID, report.Version, now) || changed
				} else {
					changed = rules.Report(tx, r.Record, report.Observation, now) || changed
				}
			}
			return changed, nil
		})
	for _, r := range results {
		if r.Err != nil {
			return r.Err
		}
	}
	return nil
}

// Explain says who owns an object, and why.
func (e *Engine) Explain(ctx context.Context, object api.Object) (*tenurev1.ExplainObjectResponse, error) {
	snapshot, err := e.decider.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	r := e.records.Load(snapshot.Begin(), object, now)
	reply := &tenurev1.ExplainObjectResponse{
		Claim:      present.Claim(snapshot, e.records.WithoutUnstoredDrain(snapshot, r)),
		Labels:     r.Facts.GetLabels(),
		Candidates: rules.Explain(r.Record),
	}
	if r.Revision == 0 {
		for _, similar := range e.records.Similar(snapshot, object, now) {
			reply.Similar = append(reply.Similar, present.Claim(snapshot, e.records.WithoutUnstoredDrain(snapshot, similar)))
		}
	}
	return reply, nil
}

// KindsInUse returns the kinds of which objects are owned or reported, as this replica last saw them.
func (e *Engine) KindsInUse(ctx context.Context) ([]rules.KindInUse, error) {
	snapshot, err := e.decider.Latest(ctx)
	if err != nil {
		return nil, err
	}
	return read.KindsInUse(snapshot), nil
}
