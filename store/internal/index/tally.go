package index

import (
	"sync"
	"unique"
)

// Tally counts the records that have each summary. Unlike the rest of a snapshot it is shared with
// the mirror, because copying it for every write would cost more than all the indexes together.
type Tally[S comparable] struct {
	mu     sync.Mutex
	counts map[unique.Handle[S]]int
}

// NewTally returns a tally of nothing.
func NewTally[S comparable]() *Tally[S] { return &Tally[S]{counts: map[unique.Handle[S]]int{}} }

// Move counts one record under next instead of prev. A zero handle stands for a record that does not exist.
func (t *Tally[S]) Move(prev, next unique.Handle[S]) {
	var none unique.Handle[S]
	t.mu.Lock()
	defer t.mu.Unlock()
	if next != none {
		t.counts[next]++
	}
	if prev != none {
		t.counts[prev]--
		if t.counts[prev] == 0 {
			delete(t.counts, prev)
		}
	}
}

// Counts returns what row makes of each summary and its count, in no order.
func Counts[S comparable, R any](t *Tally[S], row func(summary S, records int) R) []R {
	t.mu.Lock()
	defer t.mu.Unlock()
	rows := make([]R, 0, len(t.counts))
	for summary, records := range t.counts {
		rows = append(rows, row(summary.Value(), records))
	}
	return rows
}
