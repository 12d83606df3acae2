package rig

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

// Machine says where a benchmark ran.
func Machine() string {
	return fmt.Sprintf("%s/%s, %d cores, %s", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
}

// Target is a measured figure and what it should be.
type Target struct {
	Name    string  `json:"name"`
	Value   float64 `json:"value"`
	Bound   float64 `json:"bound"`
	AtLeast bool    `json:"atLeast"`
	Met     bool    `json:"met"`
	// Runs has the figure of each run, if Value is the median of several.
	Runs []float64 `json:"runs,omitempty"`
}

// AtLeast returns the target that value reaches bound.
func AtLeast(name string, value, bound float64) Target {
	return Target{Name: name, Value: value, Bound: bound, AtLeast: true, Met: value >= bound}
}

// AtMost returns the target that value stays within bound.
func AtMost(name string, value, bound float64) Target {
	return Target{Name: name, Value: value, Bound: bound, Met: value <= bound}
}

// OfRuns returns the target with the median of several runs as its value.
func (t Target) OfRuns(values []float64) Target {
	judge := AtMost
	if t.AtLeast {
		judge = AtLeast
	}
	t = judge(t.Name, Median(values), t.Bound)
	t.Runs = values
	return t
}

// Table writes targets for people.
func Table(targets []Target) string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "WHAT\tMEASURED\tTARGET\t")
	for _, t := range targets {
		bound, verdict := "at most", "MISSED"
		if t.AtLeast {
			bound = "at least"
		}
		if t.Met {
			verdict = "met"
		}
		measured := fmt.Sprintf("%.2f", t.Value)
		if len(t.Runs) > 0 {
			measured += fmt.Sprintf(" (%.2f to %.2f)", slices.Min(t.Runs), slices.Max(t.Runs))
		}
		fmt.Fprintf(w, "%s\t%s\t%s %g\t%s\n", t.Name, measured, bound, t.Bound, verdict)
	}
	w.Flush()
	return out.String()
}
