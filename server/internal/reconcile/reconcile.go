// Package reconcile runs the elected replica's background loops.
//
// The loops only find work. The engine decides it again under guards, so a loop
// that is late, interrupted or run twice does no harm, and a replica that takes
// over needs nothing from the one before.
package reconcile

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/store"
)

// DefaultHistoryRetention is how long a FREE claim is kept unless Config says otherwise.
const DefaultHistoryRetention = time.Hour

const (
	// tick is how often a loop looks for work.
	tick = 100 * time.Millisecond
	// batchSize is about what fits one etcd transaction, so a caller never queues behind more.
	batchSize = 120
)

// Config is what the loops work on.
type Config struct {
	Store            *store.Store
	Engine           *engine.Engine
	Logger           *slog.Logger  // nil logs nothing
	HistoryRetention time.Duration // DefaultHistoryRetention if zero
	Compaction       time.Duration // how much of etcd's history to keep; 0 leaves compacting to others
	Sole             bool          // there can be no other replica, so there is no election, and etcd is ours to defragment
	Node             bool          // this replica embeds one member of etcd, which it defragments whether or not it is elected
}

// Reconciler runs the loops while its replica is elected.
type Reconciler struct {
	cfg      Config
	onHoldAt time.Time // when the loop that ends reservations last saw a restore's hold
}

// New returns a reconciler.
func New(cfg Config) *Reconciler {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	if cfg.HistoryRetention == 0 {
		cfg.HistoryRetention = DefaultHistoryRetention
	}
	return &Reconciler{cfg: cfg}
}

// Run blocks until ctx ends.
func (r *Reconciler) Run(ctx context.Context) error {
	var own sync.WaitGroup
	defer own.Wait()
	if r.cfg.Node {
		file := &defragmenter{Config: r.cfg}
		own.Go(func() { r.loop(ctx, "defragment", every(time.Second, file.defragment)) })
	}
	if r.cfg.Sole {
		r.lead(ctx)
	} else {
		r.cfg.Store.Campaign(ctx, r.lead)
	}
	return nil
}

// pass does the work that one snapshot shows.
type pass func(ctx context.Context, s *store.Snapshot) error

func (r *Reconciler) lead(ctx context.Context) {
	var wg sync.WaitGroup
	for name, p := range map[string]pass{
		"lapse":        onRosterChange(time.Minute, r.lapse),
		"deaths":       onRosterChange(time.Minute, r.recordDeaths),
		"fence":        r.cfg.Engine.Fence,
		"format":       r.newFormatPass(),
		"drain":        r.drain,
		"reservations": r.endReservations,
		"arrange":      r.arrange,
		"placement":    r.newPlacementPass(),
		"shard":        r.newShardPass(),
		"rematch":      r.cfg.Engine.Rematch,
		"configs":      every(time.Minute, r.cfg.Engine.SweepConfigs),
		"space":        every(time.Second, r.newSpacePass()),
		"sweep":        r.sweep,
		"conflicts":    every(time.Minute, r.expireConflicts),
	} {
		wg.Go(func() { r.loop(ctx, name, p) })
	}
	wg.Wait()
}

func (r *Reconciler) loop(ctx context.Context, name string, p pass) {
	failing := false
	for {
		snapshot, err := r.cfg.Store.Snapshot(ctx)
		if err == nil {
			err = p(ctx, snapshot)
		}
		if err != nil && !failing && ctx.Err() == nil {
			r.cfg.Logger.Warn("background work failed, and will be tried again", "loop", name, "error", err)
		}
		failing = err != nil
		rest := tick
		if errors.Is(err, store.ErrFull) {
			rest = time.Second
		}
		if !sleep(ctx, rest) {
			return
		}
	}
}

// onRosterChange skips a pass unless a member or an agent has changed since it last
// succeeded, or that was longer ago than atLeastEvery.
func onRosterChange(atLeastEvery time.Duration, p pass) pass {
	var seen int64
	var last time.Time
	return func(ctx context.Context, s *store.Snapshot) error {
		if s.RosterRevision == seen && time.Since(last) < atLeastEvery {
			return nil
		}
		err := p(ctx, s)
		if err == nil {
			seen, last = s.RosterRevision, time.Now()
		}
		return err
	}
}

// every skips a pass unless the last one began longer ago than interval.
func every(interval time.Duration, p pass) pass {
	var last time.Time
	return func(ctx context.Context, s *store.Snapshot) error {
		if time.Since(last) < interval {
			return nil
		}
		last = time.Now()
		return p(ctx, s)
	}
}

// inBatches does work in batches, and rests after each for as long as it took. So it
// slows down by itself when callers keep the store busy. It carries on past a batch
// that a full store refuses, since a later one may delete something.
func inBatches[T any](ctx context.Context, work iter.Seq[T], do func(context.Context, []T) error) error {
	var refused error
	batch := make([]T, 0, batchSize)
	for item := range work {
		batch = append(batch, item)
		if len(batch) < batchSize {
			continue
		}
		start := time.Now()
		if err := do(ctx, batch); errors.Is(err, store.ErrFull) {
			refused = err
		} else if err != nil {
			return err
		}
		batch = batch[:0]
		if !sleep(ctx, min(time.Since(start), tick)) {
			return ctx.Err()
		}
	}
	if len(batch) == 0 {
		return refused
	}
	return cmp.Or(do(ctx, batch), refused)
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
