package fleet

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// Parts is a figure for all replicas together, all of etcd, and all members.
type Parts struct {
	Replicas float64 `json:"replicas"`
	Etcd     float64 `json:"etcd"`
	Members  float64 `json:"members"`
}

// Result is what one run of a row measured.
type Result struct {
	Row     string  `json:"row"`
	Run     int     `json:"run"`
	Seconds float64 `json:"seconds"`
	// Claims is how many were held before the run, by members that were not killed.
	Claims int `json:"claims"`
	// Lost is how often the context of such a claim ended.
	Lost int `json:"lost"`
	// TokensChanged is how many of them a replica no longer lists as held with the same token.
	TokensChanged int `json:"tokensChanged"`
	// RecoverySeconds is from the deaths until the last object is claimed, or from etcd's return until all carry on.
	RecoverySeconds float64 `json:"recoverySeconds,omitempty"`
	// Writes is how far etcd's revision rose.
	Writes int64 `json:"writes"`
	Cores  Parts `json:"cores"`
	// ResidentMiB adds up the peak of each process since it last started.
	ResidentMiB Parts `json:"residentMiB"`
}

// String writes the result on one line.
func (r Result) String() string {
	line := fmt.Sprintf("%d of %d claims lost, %d tokens changed", r.Lost, r.Claims, r.TokensChanged)
	if r.RecoverySeconds > 0 {
		line += fmt.Sprintf(", recovered in %.1f s", r.RecoverySeconds)
	}
	return line + fmt.Sprintf("; in %.0f s, %d etcd writes, and cores: %.2f replicas, %.2f etcd, %.2f members",
		r.Seconds, r.Writes, r.Cores.Replicas, r.Cores.Etcd, r.Cores.Members)
}

// Report is the result of the whole table.
type Report struct {
	Machine     string       `json:"machine"`
	Embedded    bool         `json:"embedded"`
	Members     int          `json:"members"`
	Connections int          `json:"connections"`
	Results     []Result     `json:"results"`
	Targets     []rig.Target `json:"targets"`
}

// worst returns the greatest of each figure in a row's runs. Its Run is 0 if there were none.
func (r *Report) worst(row string) Result {
	worst := Result{Row: row}
	for _, run := range r.Results {
		if run.Row == row {
			worst.Run, worst.Claims = run.Run, run.Claims
			worst.Lost = max(worst.Lost, run.Lost)
			worst.TokensChanged = max(worst.TokensChanged, run.TokensChanged)
			worst.RecoverySeconds = max(worst.RecoverySeconds, run.RecoverySeconds)
			worst.Writes = max(worst.Writes, run.Writes)
			worst.Cores = worst.Cores.max(run.Cores)
			worst.ResidentMiB = worst.ResidentMiB.max(run.ResidentMiB)
		}
	}
	return worst
}

func (p Parts) max(other Parts) Parts {
	return Parts{Replicas: max(p.Replicas, other.Replicas), Etcd: max(p.Etcd, other.Etcd), Members: max(p.Members, other.Members)}
}

// String writes the report for people.
func (r *Report) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s; %d members on %d connections\n", r.Machine, r.Members, r.Connections)
	if r.Embedded {
		fmt.Fprintln(&out, "etcd runs inside the replicas, and counts as part of them.")
	}
	fmt.Fprint(&out, "Each figure is the worst of its row's runs. Cores and memory are of the replicas, etcd and the members.\n\n")
	w := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "ROW\tRUNS\tCLAIMS\tLOST\tTOKENS KEPT\tRECOVERY\tETCD WRITES\tCORES\tPEAK MIB")
	for _, name := range RowNames() {
		worst := r.worst(name)
		if worst.Run == 0 {
			continue
		}
		recovery := "-"
		if worst.RecoverySeconds > 0 {
			recovery = fmt.Sprintf("%.1f s", worst.RecoverySeconds)
		}
		cores, memory := worst.Cores, worst.ResidentMiB
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\t%s\t%d\t%.2f, %.2f, %.2f\t%.0f, %.0f, %.0f\n",
			name, worst.Run, worst.Claims, worst.Lost, worst.Claims-worst.TokensChanged, recovery, worst.Writes,
			cores.Replicas, cores.Etcd, cores.Members, memory.Replicas, memory.Etcd, memory.Members)
	}
	w.Flush()
	return out.String() + "\n" + rig.Table(r.Targets)
}
