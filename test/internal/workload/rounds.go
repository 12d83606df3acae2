package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/test/internal/check"
)

// Fault disturbs the cluster, and returns once it has undone that.
type Fault struct {
	Name   string
	Inject func(context.Context, Draw) error
}

// Draw is what chance decides about one fault.
type Draw struct {
	Victim int // any number; take it modulo the number of candidates
	Length time.Duration
}

// Lane is faults that come one at a time. Lanes run side by side, and no two touch the same process.
type Lane []Fault

// Plan describes a run. It lasts until each fault has come once, each step has succeeded, and both counts are reached.
type Plan struct {
	Seed               uint64
	Lanes              []Lane
	Faults, Operations int
	Now                func() check.Instant
}

// Disturb injects a fault from each lane at once, round after round, and notes them in run.
// Between rounds the members work off a share of the operations, however slow the machine is.
// It fails if that takes longer than ctx lasts.
func (p Plan) Disturb(ctx context.Context, run *check.Run) error {
	const shortest, stagger = 200 * time.Millisecond, 300 * time.Millisecond
	random := rand.New(rand.NewPCG(p.Seed, 0))
	rounds := (p.Faults + len(p.Lanes) - 1) / len(p.Lanes)
	for _, lane := range p.Lanes {
		rounds = max(rounds, len(lane))
	}
	orders := make([][]int, len(p.Lanes))
	for round := 1; round <= rounds; round++ {
		if err := awaitOperations(ctx, &run.Calls, p.Operations*round/(rounds+1)); err != nil {
			return fmt.Errorf("before round %d: %w", round, err)
		}
		injected, failures := make([]check.Fault, len(p.Lanes)), make([]error, len(p.Lanes))
		var lanes sync.WaitGroup
		for i, lane := range p.Lanes {
			if len(orders[i]) == 0 {
				orders[i] = random.Perm(len(lane))
			}
			fault := lane[orders[i][0]]
			orders[i] = orders[i][1:]
			draw := Draw{Victim: random.Int(), Length: shortest + time.Duration(random.Int64N(int64(TTL)))}
			delay := time.Duration(random.Int64N(int64(stagger)))
			lanes.Go(func() {
				time.Sleep(delay)
				injected[i], failures[i] = p.inject(ctx, fault, draw)
			})
		}
		lanes.Wait()
		run.Faults = append(run.Faults, injected...)
		if err := errors.Join(failures...); err != nil {
			return err
		}
	}
	if err := awaitOperations(ctx, &run.Calls, p.Operations); err != nil {
		return fmt.Errorf("after the last round: %w", err)
	}
	return awaitEveryStep(ctx, &run.Calls)
}

func (p Plan) inject(ctx context.Context, fault Fault, draw Draw) (check.Fault, error) {
	began := p.Now()
	err := fault.Inject(ctx, draw)
	if err != nil {
		err = fmt.Errorf("%s: %w", fault.Name, err)
	}
	return check.Fault{Name: fault.Name, Began: began, Ended: p.Now()}, err
}

const pollInterval = 20 * time.Millisecond

// awaitOperations waits for a total of answered operations, and for enough new ones to show that the cluster has recovered.
func awaitOperations(ctx context.Context, calls *check.Calls, total int) error {
	const recovered = 500
	total = max(total, calls.Answered()+recovered)
	for calls.Answered() < total {
		if !Sleep(ctx, pollInterval) {
			return fmt.Errorf("time ran out with %d of %d operations answered", calls.Answered(), total)
		}
	}
	return nil
}

func awaitEveryStep(ctx context.Context, calls *check.Calls) error {
	for _, s := range slices.Concat(slices.Concat(routines...), leading, resuming) {
		for !calls.Worked(s.name) {
			if !Sleep(ctx, pollInterval) {
				return fmt.Errorf("time ran out before the step %q had succeeded once", s.name)
			}
		}
	}
	return nil
}
