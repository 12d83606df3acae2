package workload

import (
	"context"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/test/internal/check"
)

// pooled returns the one object that all members queue for, and take slots of.
func (w *worker) pooled() agentclient.Object { return w.pick(check.PooledKind, 1, time.Second) }

// slot asks with a limit of 1 or 2, which the checks read from the priority.
func (w *worker) slot(ctx context.Context, options ...agentclient.AcquireOption) error {
	limit := 1 + w.random.Int32N(2)
	return w.use(ctx, w.pooled(), nil, append(options, agentclient.Slots(limit), agentclient.Priority(limit))...)
}

func (w *worker) takeSlot(ctx context.Context) error   { return w.slot(ctx, agentclient.Wait(seldom)) }
func (w *worker) tryForSlot(ctx context.Context) error { return w.slot(ctx) }

func (w *worker) keepSlot(ctx context.Context) error {
	if w.random.IntN(4) != 0 { // A kept slot holds everyone up, and so is rare.
		return w.takeSlot(ctx)
	}
	return w.slot(ctx, agentclient.Wait(seldom), agentclient.ReserveFor(seldom))
}

func (w *worker) takeWhole(ctx context.Context) error {
	return w.use(ctx, w.pooled(), nil, agentclient.Wait(seldom), agentclient.Priority(1+w.random.Int32N(2)))
}
