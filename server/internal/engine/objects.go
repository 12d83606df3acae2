package engine

import (
	"context"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// News is what a reporter says of one object.
type News struct {
	Object api.Object
	rules.Sighting
	Gone bool // then only UID and Version count
}

// Report takes in news of objects, each by itself.
func (e *Engine) Report(ctx context.Context, news []News) error {
	// News of one object is decided together, so that retries cannot reorder it.
	var byObject [][]*News
	indexes := make(map[api.Object]int, len(news))
	for i := range news {
		object := news[i].Object.Canonical()
		j, seen := indexes[object]
		if !seen {
			j, indexes[object], byObject = len(byObject), len(byObject), append(byObject, nil)
		}
		byObject[j] = append(byObject[j], &news[i])
	}
	results := e.apply(ctx, len(byObject), func(i int) api.Object { return byObject[i][0].Object },
		func(i int, tx *store.Tx, r record, now time.Time) (changed bool, err error) {
			tx.PolicySet()
			for _, n := range byObject[i] {
				if n.Gone {
					changed = rules.Forget(tx, r.Record, n.UID, n.Version, now) || changed
				} else {
					changed = rules.Report(tx, r.Record, n.Sighting, now) || changed
				}
			}
			return changed, nil
		})
	for _, r := range results {
		if r.outcome.err != nil {
			return r.outcome.err
		}
	}
	return nil
}

// Explain says who owns an object, and why.
func (e *Engine) Explain(ctx context.Context, object api.Object) (*tenurev1.ExplainObjectResponse, error) {
	snapshot, err := e.fresh(ctx)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	r := e.load(snapshot.Begin(), object, now)
	reply := &tenurev1.ExplainObjectResponse{Claim: presentClaim(snapshot, r), Labels: r.Facts.GetLabels(), Candidates: rules.Explain(r.Record)}
	if r.revision == 0 {
		reply.Similar = e.similar(snapshot, object, now)
	}
	return reply, nil
}
