package index

import (
	"sync"
	"unique"
)

// Tally counts the records that have each summary. Unlike the rest of a snapshot it is shared with
// the mirror, because copying it for every write would cost more than all the indexes together.
type Tally[S comparable] struct {
	mu   sync.Mutex
	sums map[unique.Handle[S]]Sum
}

// Sum is a number of records, and their weight.
type Sum struct {
	Records int
	Weight  int64
}

// Counted is what a tally needs of one record. The zero value stands for one that does not exist.
type Counted[S comparable] struct {
	Summary unique.Handle[S]
	Weight  int32
}

// NewTally returns a tally of nothing.
func NewTally[S comparable]() *Tally[S] { return &Tally[S]{sums: map[unique.Handle[S]]Sum{}} }

// Move counts one record as next instead of prev.
func (t *Tally[S]) Move(prev, next Counted[S]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(next, 1)
	t.add(prev, -1)
}

func (t *Tally[S]) add(c Counted[S], records int) {
	if c == (Counted[S]{}) {
		return
	}
	sum := t.sums[c.Summary]
	sum.Records += records
	sum.Weight += int64(records) * int64(c.Weight)
	if sum.Records == 0 {
		delete(t.sums, c.Summary)
	} else {
		t.sums[c.Summary] = sum
	}
}

// Counts returns what row makes of each summary and its sum, in no order.
func Counts[S comparable, R any](t *Tally[S], row func(S, Sum) R) []R {
	t.mu.Lock()
	defer t.mu.Unlock()
	rows := make([]R, 0, len(t.sums))
	for summary, sum := range t.sums {
		rows = append(rows, row(summary.Value(), sum))
	}
	return rows
}
