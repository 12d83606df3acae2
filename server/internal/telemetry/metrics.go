// Package telemetry shows what a server is doing, as metrics, traces and profiles.
//
// It uses no global registry or provider, so several servers can share a process.
// The number of series is bounded, whatever callers send.
package telemetry

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/limit"
	"github.com/tenure-cp/tenure/store"
)

var secondsBuckets = []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}

// Metrics counts what happens on one replica.
type Metrics struct {
	registry       *prometheus.Registry
	calls          *prometheus.CounterVec
	callSeconds    *prometheus.HistogramVec
	refusals       *prometheus.CounterVec
	commits        *prometheus.CounterVec
	commitSeconds  prometheus.Histogram
	groupSize      prometheus.Histogram
	drainsTimedOut prometheus.Counter
	conflicts      prometheus.Counter
}

// NewMetrics returns metrics on a registry of their own.
func NewMetrics() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	m := &Metrics{
		registry: registry,
		calls: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tenure_calls_total", Help: "Calls and streams that have ended, over gRPC and REST.",
		}, []string{"method", "code"}),
		callSeconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tenure_call_duration_seconds", Help: "How long calls took, but for streams and acquires with a wait.", Buckets: secondsBuckets,
		}, []string{"method"}),
		refusals: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tenure_refusals_total", Help: "Calls and items of batches that got an error with a reason.",
		}, []string{"reason"}),
		commits: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tenure_commits_total", Help: "Writes that were sent to etcd.",
		}, []string{"result"}),
		commitSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "tenure_commit_duration_seconds", Help: "How long a group of writes took to reach etcd and the mirror.", Buckets: secondsBuckets,
		}),
		groupSize: with.NewHistogram(prometheus.HistogramOpts{
			Name: "tenure_commit_group_size", Help: "How many writes went to etcd together.", Buckets: prometheus.ExponentialBuckets(1, 2, 9),
		}),
		drainsTimedOut: with.NewCounter(prometheus.CounterOpts{
			Name: "tenure_drains_timed_out_total", Help: "Drains that this replica ended because the holder did not let go.",
		}),
		conflicts: with.NewCounter(prometheus.CounterOpts{
			Name: "tenure_conflicts_total", Help: "Acquires that were refused because of another agent or another source.",
		}),
	}
	// An alert on a rise would miss the first of a series that did not exist before.
	for _, reason := range []api.Reason{
		api.ReasonRateLimited, api.ReasonQuotaExceeded, api.ReasonStoreFull, api.ReasonStoreUnavailable, api.ReasonInternal,
	} {
		m.refusals.WithLabelValues(string(reason))
	}
	m.countCommits(store.Group{})
	return m
}

// Handler serves the metrics in Prometheus' formats.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Refused counts a refusal.
func (m *Metrics) Refused(reason api.Reason) { m.refusals.WithLabelValues(string(reason)).Inc() }

// DrainTimedOut counts a drain that has been ended by its timeout.
func (m *Metrics) DrainTimedOut() { m.drainsTimedOut.Inc() }

// Conflict counts a refusal that is a conflict.
func (m *Metrics) Conflict() { m.conflicts.Inc() }

func (m *Metrics) observeGroup(g store.Group) {
	m.groupSize.Observe(float64(g.Committed + g.Conflicted + g.Failed))
	m.commitSeconds.Observe(g.Took.Seconds())
	m.countCommits(g)
}

func (m *Metrics) countCommits(g store.Group) {
	m.commits.WithLabelValues("committed").Add(float64(g.Committed))
	m.commits.WithLabelValues("conflicted").Add(float64(g.Conflicted))
	m.commits.WithLabelValues("failed").Add(float64(g.Failed))
}

// ServerOptions count calls. gRPC runs these interceptors outside all chained ones, so they see every error.
func (m *Metrics) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.UnaryInterceptor(m.unary), grpc.StreamInterceptor(m.stream)}
}

func (m *Metrics) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	began := time.Now()
	reply, err := handler(ctx, request)
	method := shortName(info.FullMethod)
	if acquire, _ := request.(*tenurev1.AcquireRequest); acquire.GetWait().AsDuration() <= 0 {
		m.callSeconds.WithLabelValues(method).Observe(time.Since(began).Seconds())
	}
	m.countCall(method, err)
	switch batch := limit.Unwrap(reply).(type) {
	case *tenurev1.BatchAcquireResponse:
		countItems(m, batch.GetResults())
	case *tenurev1.BatchReleaseResponse:
		countItems(m, batch.GetResults())
	}
	return reply, err
}

func (m *Metrics) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	err := handler(service, stream)
	m.countCall(shortName(info.FullMethod), err)
	return err
}

func (m *Metrics) countCall(method string, err error) {
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		m.calls.WithLabelValues(method, status.Code(err).String()).Inc()
		return
	}
	m.calls.WithLabelValues(method, refusal.Reason.Code().String()).Inc()
	m.Refused(refusal.Reason)
}

func countItems[Result interface{ GetError() *tenurev1.Error }](m *Metrics, results []Result) {
	for _, result := range results {
		if refusal := result.GetError(); refusal != nil {
			m.Refused(api.Reason(refusal.GetReason()))
		}
	}
}

// shortName turns "/tenure.v1.ClaimService/Acquire" into "ClaimService/Acquire".
func shortName(method string) string { return method[strings.LastIndexByte(method, '.')+1:] }
