package output

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

const (
	columnGap = 3
	// maxPendingRows bounds how many rows are kept back to be measured together.
	maxPendingRows = 10_000
)

// table aligns rows. Unlike text/tabwriter it keeps its widths from one flush
// to the next, so that the rows of a watch line up with those before them.
type table struct {
	header  []string
	widths  []int
	pending [][]string
}

func (t *table) add(out io.Writer, row []string) {
	if t.widths == nil {
		t.widths = make([]int, len(t.header))
		t.add(out, t.header)
	}
	cells := make([]string, len(row))
	for i, text := range row {
		cells[i] = cmp.Or(Escape(text), "-") // so that awk counts the same columns in every row
		t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cells[i]))
	}
	t.pending = append(t.pending, cells)
	if len(t.pending) >= maxPendingRows {
		t.flush(out)
	}
}

func (t *table) flush(out io.Writer) {
	for _, cells := range t.pending {
		last := len(cells) - 1
		for i, cell := range cells[:last] {
			fmt.Fprint(out, cell, strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(cell)+columnGap))
		}
		fmt.Fprintln(out, cells[last])
	}
	t.pending = t.pending[:0]
}
