package queue

import (
	"fmt"
	"strings"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// Report is the result of a run.
type Report struct {
	Machine string       `json:"machine"`
	Rows    []Row        `json:"rows"`
	Targets []rig.Target `json:"targets"`
}

// Row has the medians for one number of waiters.
type Row struct {
	Waiters int     `json:"waiters"`
	Tenure  Figures `json:"tenure"`
	Mutex   Figures `json:"mutex"`
}

// Figures describe the handovers of one contender.
type Figures struct {
	PerSecond float64 `json:"perSecond"`
	CostMS    float64 `json:"costMs"` // processor time of etcd and the replicas for each, with the new wait that follows it
}

func median(rounds []Figures) Figures {
	var rates, costs []float64
	for _, f := range rounds {
		rates, costs = append(rates, f.PerSecond), append(costs, f.CostMS)
	}
	return Figures{rig.Median(rates), rig.Median(costs)}
}

func (r *Report) findTargets() {
	first, last := r.Rows[0], r.Rows[len(r.Rows)-1]
	r.Targets = []rig.Target{rig.AtMost(fmt.Sprintf("cost with %d waiters, to that with %d", last.Waiters, first.Waiters), last.Tenure.CostMS/first.Tenure.CostMS, 2)}
	for _, row := range r.Rows {
		r.Targets = append(r.Targets, rig.AtLeast(fmt.Sprintf("rate with %d waiters, to the Mutex's", row.Waiters), row.Tenure.PerSecond/row.Mutex.PerSecond, 1))
	}
}

// String writes the report for people.
func (r *Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s\n\n", r.Machine)
	for _, row := range r.Rows {
		fmt.Fprintf(&b, "%5d waiters   Tenure %5.0f/s at %5.2f ms   Mutex %5.0f/s at %5.2f ms\n",
			row.Waiters, row.Tenure.PerSecond, row.Tenure.CostMS, row.Mutex.PerSecond, row.Mutex.CostMS)
	}
	fmt.Fprintf(&b, "\n%s", rig.Table(r.Targets))
	return b.String()
}
