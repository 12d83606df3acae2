package engine

import (
	"context"
	"time"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
)

// Status sums up the store, with the named agents or, if there are none, the most notable.
func (e *Engine) Status(ctx context.Context, named []string, withAspects bool) (*tenurev1.Status, error) {
	snapshot, err := e.decider.Fresh(ctx)
	if err != nil {
		return nil, err
	}
	return present.Status(snapshot, e.store.Space(), named, withAspects, time.Now()), nil
}
