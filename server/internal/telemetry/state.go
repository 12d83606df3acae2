package telemetry

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/limit"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	readyDesc    = describe("tenure_ready", "1 if the mirror is loaded and in touch with etcd.")
	lagDesc      = describe("tenure_mirror_lag_revisions", "How far the mirror is behind the newest revision that etcd is known to have.")
	claimsDesc   = describe("tenure_claims", "Stored claims.", "state")
	membersDesc  = describe("tenure_members", "Members that have a record.", "health")
	unownedDesc  = describe("tenure_unowned_objects", "Objects that are reported to exist, and have no owner.")
	drainDesc    = describe("tenure_oldest_drain_seconds", "The age of the oldest drain, or 0.")
	strandedDesc = describe("tenure_stranded_claims", "The claims of an agent that has no live member.", "agent")
	usedDesc     = describe("tenure_store_used_bytes", "The size of etcd's data and history.")
	fileDesc     = describe("tenure_store_file_bytes", "The size of etcd's file.")
	quotaDesc    = describe("tenure_store_quota_bytes", "How large etcd may grow.")
	runningDesc  = describe("tenure_running_weight", "The weight of the calls that are running.")
	queuedDesc   = describe("tenure_queued_weight", "The weight of the calls that wait for their turn.")
	watchesDesc  = describe("tenure_open_watches", "Open watches and other streams.")
	waitsDesc    = describe("tenure_open_waits", "Open acquires that have a wait.")
)

// Follow counts the commits of a store that is not running yet. It also adds the gauges,
// which are read at each scrape and cost nothing in between.
func (m *Metrics) Follow(st *store.Store, limiter *limit.Limiter) {
	st.ObserveGroups(m.observeGroup)
	m.registry.MustRegister(state{st, limiter})
}

type state struct {
	store   *store.Store
	limiter *limit.Limiter
}

// Describe names nothing, because which gauges there are depends on the store.
func (state) Describe(chan<- *prometheus.Desc) {}

// Collect leaves out what the replica does not know now, where an old value or a zero would mislead.
func (s state) Collect(out chan<- prometheus.Metric) {
	g := gauges(out)
	load := s.limiter.Load()
	g.set(runningDesc, load.Running)
	g.set(queuedDesc, load.Queued)
	g.set(watchesDesc, load.Watches)
	g.set(waitsDesc, load.Waits)

	ended, cancel := context.WithCancel(context.Background())
	cancel() // so as not to wait for a store that is not ready
	snapshot, err := s.store.Snapshot(ended)
	if err != nil {
		g.set(readyDesc, 0)
		return
	}
	g.set(readyDesc, 1)
	g.set(lagDesc, s.store.Lag(snapshot))
	g.setClaims(snapshot)
	g.setOldestDrain(snapshot)
	g.setMembers(snapshot)
	if space := s.store.Space(); space.File > 0 {
		g.set(usedDesc, space.Used)
		g.set(fileDesc, space.File)
		g.set(quotaDesc, space.Quota)
	}
}

type gauges chan<- prometheus.Metric

func (g gauges) set(desc *prometheus.Desc, value int64, labels ...string) {
	g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

func (g gauges) setClaims(s *store.Snapshot) {
	counts := map[tenurev1.Claim_State]int64{tenurev1.Claim_FREE: 0, tenurev1.Claim_HELD: 0, tenurev1.Claim_RESERVED: 0, tenurev1.Claim_DRAINING: 0}
	owned := map[string]int64{} // by agent
	var unowned int64
	for _, count := range s.Tally() {
		counts[rules.StateOf(count.Summary)] += int64(count.Records)
		if count.Agent != "" {
			owned[count.Agent] += int64(count.Records)
		} else if count.Reported {
			unowned += int64(count.Records)
		}
	}
	for state, n := range counts {
		g.set(claimsDesc, n, state.String())
	}
	g.set(unownedDesc, unowned)
	g.setStranded(s, owned)
}

// setStranded names the agents, so that an alert can be silenced for one that is meant to rest between its runs.
func (g gauges) setStranded(s *store.Snapshot, owned map[string]int64) {
	const mostAgents = 100
	maps.DeleteFunc(owned, func(agent string, _ int64) bool { return len(s.Roster(agent)) > 0 })
	agents := slices.SortedFunc(maps.Keys(owned), func(a, b string) int { return cmp.Or(cmp.Compare(owned[b], owned[a]), cmp.Compare(a, b)) })
	for _, agent := range agents[:min(len(agents), mostAgents)] {
		g.set(strandedDesc, owned[agent], agent)
	}
}

func (g gauges) setOldestDrain(s *store.Snapshot) {
	now := time.Now()
	var oldest time.Duration
	for entry := range s.Draining() {
		oldest = max(oldest, entry.DrainAge(now))
	}
	g.set(drainDesc, int64(oldest.Seconds()))
}

func (g gauges) setMembers(s *store.Snapshot) {
	now := time.Now()
	counts := map[tenurev1.Member_Health]int64{tenurev1.Member_READY: 0, tenurev1.Member_NOT_READY: 0, tenurev1.Member_UNKNOWN: 0}
	for _, m := range s.Members("", "") {
		health, _ := rules.Health(s.Agent(m.GetAgent()), m, s.Live(m.GetUid()), now)
		counts[health]++
	}
	for health, n := range counts {
		g.set(membersDesc, n, health.String())
	}
}
