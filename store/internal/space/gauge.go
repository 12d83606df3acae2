// Package space knows how full etcd is, slows writes when it is nearly full, and makes room in it.
package space

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/semaphore"

	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/wait"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

const measureInterval = 500 * time.Millisecond

// Gauge asks etcd how full it is, twice a second. A burst of writes can fill much of a small
// store in that time, so the gauge adds what this replica has written since etcd last answered.
type Gauge struct {
	keyspace etcd.Keyspace
	log      *slog.Logger
	usage    atomic.Pointer[storeinfo.Space]
	written  atomic.Int64 // bytes since that answer

	// measuring is a lock, so that no write is taken off the estimate twice.
	// Unlike a mutex, it lets a caller stop waiting when its context ends.
	measuring *semaphore.Weighted
	pacer     pacer
}

// NewGauge returns a gauge that knows nothing until it runs.
func NewGauge(keyspace etcd.Keyspace, log *slog.Logger) *Gauge {
	return &Gauge{keyspace: keyspace, log: log, measuring: semaphore.NewWeighted(1), pacer: newPacer()}
}

// Wrote counts bytes that are being sent to etcd.
func (g *Gauge) Wrote(bytes int) {
	if !g.Estimate().Alarmed { // A full etcd stores nothing, however often it is asked.
		g.written.Add(int64(bytes))
	}
}

// Unmeasured returns the bytes that have been written since etcd last said how full it is.
func (g *Gauge) Unmeasured() int64 { return g.written.Load() }

// Estimate returns how full etcd is.
func (g *Gauge) Estimate() (usage storeinfo.Space) {
	if known := g.usage.Load(); known != nil {
		usage = *known
		usage.Used += g.written.Load()
	}
	return usage
}

// NoteFull records etcd's refusal of a write, so that the next decision need not wait for a measurement to learn of it.
func (g *Gauge) NoteFull() {
	known := g.usage.Load()
	if known != nil && !known.Alarmed {
		alarmed := *known
		alarmed.Alarmed = true
		g.usage.CompareAndSwap(known, &alarmed)
	}
}

// Run measures until ctx ends.
func (g *Gauge) Run(ctx context.Context) {
	warned := false
	for {
		err := g.measure(ctx)
		if err != nil && g.usage.Load() == nil && !warned && ctx.Err() == nil {
			warned = true
			g.log.Warn("cannot ask etcd how full it is, so no space is kept in reserve", "error", err)
		}
		if !wait.Sleep(ctx, measureInterval) {
			return
		}
	}
}

func (g *Gauge) measure(ctx context.Context) error {
	if err := g.measuring.Acquire(ctx, 1); err != nil {
		return err
	}
	defer g.measuring.Release(1)
	ctx, cancel := context.WithTimeout(ctx, etcd.SmallCallTimeout)
	defer cancel()
	counted := g.written.Load()
	status, err := g.keyspace.Status(ctx)
	if err != nil {
		return err
	}
	g.usage.Store(&storeinfo.Space{
		Used: status.GetDbSizeInUse(), File: status.GetDbSize(), Quota: status.GetDbSizeQuota(),
		Alarmed: slices.ContainsFunc(status.GetErrors(), func(alarm string) bool {
			return strings.Contains(alarm, etcdserverpb.AlarmType_NOSPACE.String())
		}),
	})
	g.written.Add(-counted)
	return nil
}
