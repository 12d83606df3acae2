package bridge

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

var (
	activeDesc  = prometheus.NewDesc("tenure_bridge_active", "1 if this replica is the one that works.", nil, nil)
	servingDesc = prometheus.NewDesc("tenure_bridge_serving", "1 if a part of the active replica works, and 0 if it is starting or failing.", []string{"part"}, nil)
	objectsDesc = prometheus.NewDesc("tenure_bridge_objects", "The objects that the active replica has reported.", []string{"resource"}, nil)
)

// metrics are what /metrics shows. The gauges are read at each scrape.
type metrics struct {
	bridge  *Bridge
	handler http.Handler
	sent    *prometheus.CounterVec
}

func newMetrics(b *Bridge) *metrics {
	registry := prometheus.NewRegistry()
	m := &metrics{
		bridge: b, handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		sent: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "tenure_bridge_sent_objects_total", Help: "Objects that were reported to Tenure, or forgotten.",
		}, []string{"resource", "call"}),
	}
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	prometheus.WrapRegistererWith(prometheus.Labels{"cluster": b.config.Cluster}, registry).MustRegister(m, m.sent)
	return m
}

func (*metrics) Describe(out chan<- *prometheus.Desc) {
	out <- activeDesc
	out <- servingDesc
	out <- objectsDesc
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	flag := func(desc *prometheus.Desc, on bool, labels ...string) {
		value := 0.0
		if on {
			value = 1
		}
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	parts := m.bridge.health.current()
	flag(activeDesc, parts != nil)
	for name, part := range parts {
		flag(servingDesc, part.state == serving, name)
	}
	for resource, served := range m.bridge.served {
		if s := served.Load(); s != nil {
			out <- prometheus.MustNewConstMetric(objectsDesc, prometheus.GaugeValue, float64(s.count()), resource.String())
		}
	}
}
