// Package queue measures handovers of one object that many wait for, beside etcd's Mutex.
package queue

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// Config sets the size of a run.
type Config struct {
	Waiters  []int
	Rounds   int
	Duration time.Duration // of one measurement
	Progress io.Writer
}

// Run measures both contenders with each number of waiters.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	if len(cfg.Waiters) == 0 || cfg.Rounds < 1 || cfg.Duration <= 0 {
		return nil, errors.New("--waiters, --rounds and --duration must be above zero")
	}
	report := &Report{Machine: rig.Machine()}
	for _, waiters := range cfg.Waiters {
		fmt.Fprintf(cfg.Progress, "%d waiters\n", waiters)
		var tenure, mutex []Figures
		for range cfg.Rounds {
			ours, err := measure(ctx, &claim{}, waiters, cfg.Duration)
			if err != nil {
				return nil, fmt.Errorf("tenure with %d waiters: %w", waiters, err)
			}
			theirs, err := measure(ctx, &etcdMutex{}, waiters, cfg.Duration)
			if err != nil {
				return nil, fmt.Errorf("the Mutex with %d waiters: %w", waiters, err)
			}
			tenure, mutex = append(tenure, ours), append(mutex, theirs)
		}
		report.Rows = append(report.Rows, Row{waiters, median(tenure), median(mutex)})
	}
	report.findTargets()
	return report, nil
}

// lock is one object, and the servers that keep it.
type lock interface {
	start(ctx context.Context, etcd *rig.Etcd) error
	stop()
	// newCaller returns the function with which the n-th caller waits for the object.
	newCaller(ctx context.Context, n int) (acquireFunc, error)
	waiting(ctx context.Context) (int, error)
	// processorTime is that of its servers, apart from etcd.
	processorTime() (time.Duration, error)
}

type acquireFunc func(context.Context) (release func(context.Context) error, err error)

// measure has each caller release the object as soon as it has it, and ask again. So the queue keeps its length.
func measure(ctx context.Context, l lock, waiters int, duration time.Duration) (Figures, error) {
	etcd, err := rig.StartEtcd(ctx)
	if err != nil {
		return Figures{}, err
	}
	defer etcd.Stop()
	defer l.stop()
	if err := l.start(ctx, etcd); err != nil {
		return Figures{}, err
	}
	callers := make([]acquireFunc, waiters+1)
	if _, _, err := rig.Drive(ctx, 64, rig.Times(len(callers)), func(ctx context.Context, n int) (err error) {
		callers[n], err = l.newCaller(ctx, n)
		return err
	}); err != nil {
		return Figures{}, err
	}

	var figures Figures
	r := &race{lock: l, etcd: etcd, begun: make(chan struct{})}
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() (err error) {
		for n, acquire := range callers {
			g.Go(func() error { return r.takeTurns(ctx, acquire) })
			// A few at a time, since a server refuses a flood.
			if n%100 == 0 || n == waiters {
				if err := r.awaitWaiting(ctx, n); err != nil {
					return err
				}
			}
		}
		if figures, err = r.time(ctx, duration); err != nil {
			return err
		}
		return errFinished
	})
	if err := g.Wait(); !errors.Is(err, errFinished) {
		return Figures{}, err
	}
	return figures, nil
}

var errFinished = errors.New("the measurement is over")

// race is the callers of one lock.
type race struct {
	lock      lock
	etcd      *rig.Etcd
	begun     chan struct{} // the first holder keeps the object until then
	holders   atomic.Int32
	handovers atomic.Int64
}

func (r *race) takeTurns(ctx context.Context, acquire acquireFunc) error {
	for {
		release, err := acquire(ctx)
		if err != nil {
			return err
		}
		if r.holders.Add(1) != 1 {
			return errors.New("two callers had the object at once")
		}
		select {
		case <-r.begun:
		case <-ctx.Done():
		}
		r.handovers.Add(1)
		r.holders.Add(-1)
		if err := release(ctx); err != nil {
			return err
		}
	}
}

func (r *race) awaitWaiting(ctx context.Context, want int) error {
	return rig.Poll(ctx, time.Minute, func(ctx context.Context) (bool, error) {
		got, err := r.lock.waiting(ctx)
		return got >= want && r.holders.Load() == 1, err
	})
}

func (r *race) time(ctx context.Context, duration time.Duration) (Figures, error) {
	before, err := r.processorTime()
	if err != nil {
		return Figures{}, err
	}
	began := time.Now()
	close(r.begun)
	if err := rig.Sleep(ctx, duration); err != nil {
		return Figures{}, err
	}
	handovers, took := float64(r.handovers.Load()), time.Since(began)
	after, err := r.processorTime()
	return Figures{PerSecond: handovers / took.Seconds(), CostMS: (after - before).Seconds() * 1000 / handovers}, err
}

func (r *race) processorTime() (time.Duration, error) {
	etcd, etcdErr := r.etcd.ProcessorTime()
	servers, err := r.lock.processorTime()
	return etcd + servers, errors.Join(etcdErr, err)
}
