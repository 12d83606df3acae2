package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// Figures are the size of one run, or of several together.
type Figures struct {
	Faults     int
	Operations int

	byFault                   map[string]int
	calls, unanswered         int
	objects, grants           int
	revisions, contexts       int
	changes, resumed, expired int
}

func (r *Run) figures(l *ledger) Figures {
	f := Figures{
		Faults: len(r.Faults), byFault: map[string]int{},
		Operations: len(r.Calls.operations), calls: r.Calls.calls, unanswered: len(r.Calls.operations) - r.Calls.answered,
		objects: len(l.objects), grants: len(l.holds), revisions: len(l.list), contexts: len(r.Calls.spans),
	}
	for _, fault := range r.Faults {
		f.byFault[fault.Name]++
	}
	for _, w := range r.Watchers {
		f.resumed += w.resumed
		f.expired += w.expired
		for _, s := range w.stretches {
			f.changes += len(s.changes)
		}
	}
	return f
}

// Add counts another run too.
func (f *Figures) Add(other Figures) {
	if f.byFault == nil {
		f.byFault = map[string]int{}
	}
	for name, n := range other.byFault {
		f.byFault[name] += n
	}
	f.Faults += other.Faults
	f.Operations += other.Operations
	f.calls += other.calls
	f.unanswered += other.unanswered
	f.objects += other.objects
	f.grants += other.grants
	f.revisions += other.revisions
	f.contexts += other.contexts
	f.changes += other.changes
	f.resumed += other.resumed
	f.expired += other.expired
}

func (f Figures) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 1, ' ', tabwriter.AlignRight)
	row := func(n int, what string) { _, _ = fmt.Fprintf(table, "%d\t %s\n", n, what) }
	for _, name := range slices.Sorted(maps.Keys(f.byFault)) {
		row(f.byFault[name], "x "+name)
	}
	row(f.Faults, "faults")
	row(f.Operations, fmt.Sprintf("operations in %d calls, on %d objects", f.calls, f.objects))
	row(f.unanswered, "of them with no answer")
	row(f.grants, fmt.Sprintf("grants in %d revisions", f.revisions))
	row(f.contexts, "contexts timed")
	row(f.changes, fmt.Sprintf("changes watched, across %d resumed streams and %d expired cursors", f.resumed, f.expired))
	_ = table.Flush() // a Builder takes every write
	return text.String()
}
