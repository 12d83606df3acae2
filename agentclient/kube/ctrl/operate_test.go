package ctrl_test

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
)

// metric sums the series of a name that have all the label values.
func (w *world) metric(name string, values ...string) (sum float64) {
	families, err := metrics.Registry.Gather()
	w.must(err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			var have []string
			for _, label := range series.GetLabel() {
				have = append(have, label.GetValue())
			}
			if family.GetName() == name && !slices.ContainsFunc(values, func(value string) bool { return !slices.Contains(have, value) }) {
				sum += series.GetGauge().GetValue() + series.GetCounter().GetValue()
			}
		}
	}
	return sum
}

func TestMetricsCountHoldsAndNoSkippedReconciles(t *testing.T) {
	t.Parallel()
	for _, priority := range []bool{false, true} {
		t.Run(fmt.Sprint("priority queue ", priority), func(t *testing.T) {
			w := newWorld(t)
			w.options.Controller.UsePriorityQueue = &priority
			w.options.GracefulShutdownTimeout = new(time.Duration(0)) // the priority queue of controller-runtime 0.20 never lets its workers end
			agent, diaries := w.namespace, map[string]*diary{"a": {}, "b": {}}
			const objects = 20
			w.createMany(objects)
			w.launch(sharded(agent, "a"), spec{options: adoptAll, build: diaries["a"].listen})
			w.await("the first has them all", func() bool { return w.metric("tenure_controller_holds", agent, "ConfigMap") == objects })
			w.launch(sharded(agent, "b"), spec{options: adoptAll, build: diaries["b"].listen})
			w.await("the series agree with what has happened", func() bool {
				moved := len(slices.Compact(slices.Sorted(slices.Values(diaries["b"].all()))))
				for name, d := range diaries {
					if w.metric("controller_runtime_reconcile_total", agent+"-"+name) != float64(len(d.all())) {
						return false
					}
				}
				return moved > 0 && w.metric("tenure_controller_drains_total", agent, "REBALANCED") == float64(moved) &&
					w.metric("tenure_controller_holds", agent) == objects && w.metric("tenure_controller_refusals_total", agent, "NOT_ASSIGNED") > 0
			})
		})
	}
}

func TestAControllerThatCannotReachTenureSaysSo(t *testing.T) {
	w := newWorld(t)
	var log diary
	w.options.Logger = funcr.New(func(_, line string) { log.note(line) }, funcr.Options{})
	p := w.launch(agentclient.MemberConfig{Agent: w.namespace, TTL: 4 * time.Second})
	check := func(m *ctrl.Member) error {
		return m.CheckReady(httptest.NewRequestWithContext(t.Context(), "GET", "/readyz", nil))
	}
	unelected := w.newManager(manager.Options{})
	standby, err := ctrl.Join(unelected, w.operator, memberOf("standby"))
	w.must(err)
	w.must(addReadiness(unelected, standby))
	awaitReady := func(want float64) {
		t.Helper()
		w.await(fmt.Sprint("readiness and the lease's gauge are ", want), func() bool {
			return (check(p.member) == nil) == (want == 1) && (check(standby) == nil) == (want == 1) && w.metric("tenure_controller_lease_live", w.namespace) == want
		})
	}
	awaitReady(1)
	w.server.Stop()
	awaitReady(0)
	if err := check(p.member); !strings.Contains(err.Error(), "no Tenure server answered") || !strings.Contains(strings.Join(log.all(), "\n"), "heartbeat failed") {
		t.Errorf("the check says %q, and the manager's log %q", err, log.all())
	}
	w.server.Restart()
	awaitReady(1)
}
