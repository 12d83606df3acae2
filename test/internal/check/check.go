// Package check judges a run of Tenure against its guarantees. The fault harness and the
// simulator both use it.
//
// It takes two accounts of the run, and trusts none of the server's rules: the [Calls] that
// members made, and the [Revisions] that etcd stored. docs/reference/testing.md lists what is checked.
package check

import (
	"fmt"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// What the checks assume of the workload.
const (
	// SingleAgent is the one agent that is SINGLE_ACTIVE.
	SingleAgent = "single"
	// ShardedAgent is the one that is SHARDED. None of its claims changes its shard key while it is held.
	ShardedAgent = "sharded"
	// PlainKind is the kind of the objects that are never reserved.
	PlainKind = "plain"
	// PooledKind is the kind of the objects that have slots. A slot is asked for with its limit as its priority.
	PooledKind = "pooled"
)

// Instant is a time in nanoseconds, on a clock that all parts of a run share.
type Instant int64

// Fault says what was done to the cluster, and when.
type Fault struct {
	Name         string
	Began, Ended Instant
}

// Listing is one server's list of all claims, by [NameOf], after every lease has ended.
type Listing map[string]*tenurev1.Claim

// Run is all that was observed of one run. Nothing may add to it while it is checked.
type Run struct {
	Calls     Calls
	Revisions Revisions
	Watchers  []*Watcher
	Faults    []Fault
	Listings  []Listing
}

// Check returns the violations that a run shows, and its size.
func (r *Run) Check() (Verdict, Figures, error) {
	v := Verdict{}
	l, err := readLedger(&r.Revisions, v)
	if err != nil {
		return nil, Figures{}, fmt.Errorf("read etcd's history: %w", err)
	}
	l.checkHolds(r.Calls.operations, v)
	l.checkShardKeys(v)
	l.checkReservations(v)
	l.checkAcknowledged(r.Calls.operations, v)
	l.checkSpans(r.Calls.spans, v)
	checkReleasedSpans(r.Calls.operations, r.Calls.spans, v)
	l.checkLinearizable(r.Calls.operations, v)
	for _, listed := range r.Listings {
		l.checkListing(listed, v)
	}
	for _, w := range r.Watchers {
		for _, s := range w.stretches {
			l.checkStretch(s, v)
		}
	}
	for _, violations := range v {
		violations[0].Timeline = r.timeline(l, violations[0].Object)
	}
	return v, r.figures(l), nil
}
