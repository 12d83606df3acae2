package ctrl

import (
	"errors"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
)

// series are a process's metrics. They are global because controller-runtime's registry is.
type series struct {
	holds            *prometheus.GaugeVec
	drains, refusals *prometheus.CounterVec
}

var guardSeries = sync.OnceValue(func() series {
	s := series{
		holds: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tenure_controller_holds", Help: "Objects that this replica holds.",
		}, []string{"agent", "kind"}),
		drains: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "tenure_controller_drains_total", Help: "Holds that this replica was asked to give up.",
		}, []string{"agent", "kind", "reason"}),
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "tenure_controller_refusals_total", Help: "Acquires of this replica that Tenure refused.",
		}, []string{"agent", "kind", "reason"}),
	}
	metrics.Registry.MustRegister(s.holds, s.drains, s.refusals)
	return s
})

// observer counts the claims of one guard.
type observer struct {
	holds            prometheus.Gauge
	drains, refusals *prometheus.CounterVec
}

func newObserver(agent string, kind kind) observer {
	s, labels := guardSeries(), prometheus.Labels{"agent": agent, "kind": kind.GroupKind().String()}
	return observer{holds: s.holds.With(labels), drains: s.drains.MustCurryWith(labels), refusals: s.refusals.MustCurryWith(labels)}
}

func (o observer) HoldBegan() { o.holds.Inc() }

func (o observer) HoldEnded(cause error) {
	o.holds.Dec()
	if drain, ok := errors.AsType[*agentclient.DrainError](cause); ok {
		o.drains.WithLabelValues(drain.Reason.String()).Inc()
	}
}

func (o observer) Refused(refusal error) {
	o.refusals.WithLabelValues(string(api.ReasonOf(refusal))).Inc()
}

// publishLease adds the state of a member's lease to the metrics, until the function that it returns is called.
func publishLease(m *Member) (withdraw func()) {
	gauge := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tenure_controller_lease_live", Help: "1 while this replica has a lease, and can hold objects.",
		ConstLabels: prometheus.Labels{"agent": m.config.Agent, "member": m.config.Name},
	}, func() float64 {
		if m.Registered() {
			return 1
		}
		return 0
	})
	if metrics.Registry.Register(gauge) != nil {
		return func() {} // the process has another member of this agent and name, as tests do
	}
	return func() { metrics.Registry.Unregister(gauge) }
}
