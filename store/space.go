package store

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/semaphore"

	"github.com/tenure-cp/tenure/internal/storeinfo"
	"github.com/tenure-cp/tenure/store/internal/backend"
)

const gaugeInterval = 500 * time.Millisecond

// Space is how full etcd is, in bytes. It is all zero until etcd has said.
type Space storeinfo.Space

// Tight reports whether 80% of the quota is used. The rest is kept for heartbeats, releases and handovers.
func (s Space) Tight() bool { return storeinfo.Tight(s) }

// Space returns how full etcd is, with an estimate of what this replica has written since it asked.
func (s *Store) Space() Space { return s.gauge.estimate() }

// gauge asks etcd how full it is.
type gauge struct {
	etcd    keyspace
	log     *slog.Logger
	space   atomic.Pointer[Space]
	written atomic.Int64

	measuring *semaphore.Weighted // so that no write is taken off the estimate twice
}

func newGauge(etcd keyspace, log *slog.Logger) *gauge {
	return &gauge{etcd: etcd, log: log, measuring: semaphore.NewWeighted(1)}
}

func (g *gauge) estimate() (space Space) {
	if known := g.space.Load(); known != nil {
		space = *known
		space.Used += g.written.Load()
	}
	return space
}

// noteFull records etcd's refusal of a write, so that the next decision need not wait for a measurement to learn of it.
func (g *gauge) noteFull() {
	if known := g.space.Load(); known != nil && !known.Alarmed {
		alarmed := *known
		alarmed.Alarmed = true
		g.space.CompareAndSwap(known, &alarmed)
	}
}

func (g *gauge) run(ctx context.Context) {
	for warned := false; ; {
		err := g.measure(ctx)
		if err != nil && g.space.Load() == nil && !warned && ctx.Err() == nil {
			warned = true
			g.log.Warn("cannot ask etcd how full it is, so no space is kept in reserve", "error", err)
		}
		if !sleep(ctx, gaugeInterval) {
			return
		}
	}
}

func (g *gauge) measure(ctx context.Context) error {
	if err := g.measuring.Acquire(ctx, 1); err != nil {
		return err
	}
	defer g.measuring.Release(1)
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	counted := g.written.Load()
	status, err := g.etcd.Status(ctx)
	if err != nil {
		return err
	}
	g.space.Store(&Space{
		Used: status.GetDbSizeInUse(), File: status.GetDbSize(), Quota: status.GetDbSizeQuota(),
		Alarmed: slices.ContainsFunc(status.GetErrors(), func(alarm string) bool {
			return strings.Contains(alarm, etcdserverpb.AlarmType_NOSPACE.String())
		}),
	})
	g.written.Add(-counted)
	return nil
}

// Compact discards the history of the whole of etcd before a revision.
func (s *Store) Compact(ctx context.Context, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	// etcd counts the pages that a commit has freed only after its next one, which an idle or
	// full store never makes. The second call finds nothing to discard, but it does commit.
	for range 2 {
		err := classify(s.etcd.Compact(ctx, revision))
		if err != nil && !errors.Is(err, ErrCompacted) {
			return err
		}
	}
	_ = s.gauge.measure(ctx) // It only spares a wait for the next measurement, which reports its own failure.
	return nil
}

// ForeignKey returns one of etcd's keys outside the store's prefix, or "" if there is none.
func (s *Store) ForeignKey(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	firstOf := func(span backend.Span) *etcdserverpb.RequestOp {
		request := span.Read()
		request.KeysOnly, request.Limit = true, 1
		return backend.Get(request)
	}
	const edge = "\x00" // as a span's start, etcd's first key; as its end, no end
	own := backend.Under(s.etcd.prefix)
	resp, err := s.etcd.Txn(ctx, backend.Do(firstOf(backend.Span{Key: edge, End: own.Key}), firstOf(backend.Span{Key: own.End, End: edge})))
	if err != nil {
		return "", classify(err)
	}
	for _, side := range resp.Responses {
		if kvs := side.GetResponseRange().GetKvs(); len(kvs) > 0 {
			return string(kvs[0].Key), nil
		}
	}
	return "", nil
}

// Defragment shrinks the file of an etcd in this process, and lets it take writes again if it was full.
func (s *Store) Defragment(ctx context.Context) error {
	if err := s.etcd.Defragment(ctx); err != nil {
		return classify(err)
	}
	return classify(s.gauge.measure(ctx))
}
