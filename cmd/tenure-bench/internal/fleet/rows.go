package fleet

import (
	"context"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// row is one thing that happens to the fleet.
type row struct {
	name string
	runs int // unless the user says otherwise
	// prepare, if set, comes before the row's first run, and is not measured.
	prepare func(*bench, context.Context) error
	// happen causes the failure and undoes it. It fills in what only it can know of the result.
	happen func(*bench, context.Context, *Result) error
	// linger says to go on after the last run, until the keepers that members have left have let go.
	linger bool
	// targets judges the worst of the row's runs.
	targets func(worst Result, ttlSeconds float64) []rig.Target
}

// The row that adds claims comes last.
var rows = []row{
	{name: "idle", runs: 1, prepare: (*bench).outlastKeepers, happen: (*bench).idle, targets: func(worst Result, ttl float64) []rig.Target {
		return append(nothingLost(worst, ttl),
			rig.AtMost("etcd writes", float64(worst.Writes), 0),
			rig.AtMost("cores of the replicas and etcd", worst.Cores.Replicas+worst.Cores.Etcd, 0.5))
	}},
	{name: "kill-leader", runs: 10, happen: (*bench).killLeader, linger: true, targets: nothingLost},
	{name: "freeze-leader", runs: 10, happen: (*bench).freezeLeader, linger: true, targets: nothingLost},
	{name: "kill-replica", runs: size, happen: (*bench).killReplica, targets: nothingLost},
	{name: "restart-replicas", runs: 1, happen: (*bench).restartReplicas, linger: true, targets: nothingLost},
	{name: "half-die", runs: 1, happen: (*bench).killHalf, targets: func(worst Result, ttl float64) []rig.Target {
		return append(nothingLost(worst, ttl), rig.AtMost("seconds until the last object is claimed", worst.RecoverySeconds, ttl+2))
	}},
	{name: "no-quorum", runs: 1, prepare: (*bench).addClaims, happen: (*bench).loseQuorum, linger: true, targets: func(worst Result, ttl float64) []rig.Target {
		return []rig.Target{
			rig.AtMost("tokens changed", float64(worst.TokensChanged), 0),
			rig.AtMost("seconds until all carry on", worst.RecoverySeconds, ttl),
		}
	}},
}

func nothingLost(worst Result, _ float64) []rig.Target {
	return []rig.Target{rig.AtMost("claims lost", float64(max(worst.Lost, worst.TokensChanged)), 0)}
}

// RowNames returns the rows of the table, in the order in which they run.
func RowNames() (names []string) {
	for _, r := range rows {
		names = append(names, r.name)
	}
	return names
}
