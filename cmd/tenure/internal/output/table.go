package output

import (
	"cmp"
	"fmt"
	"io"
	"slices"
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
	header, optional []string
	widths           []int // 0 for an optional column that has had no value
	needsHeader      bool  // none has been printed, or a column has appeared since
	pending          [][]string
}

func (t *table) add(out io.Writer, row []string) {
	names := slices.Concat(t.header, t.optional)
	if t.widths == nil {
		t.widths = make([]int, len(names))
	}
	cells := make([]string, len(row))
	for i, text := range row {
		cells[i] = cmp.Or(Escape(text), "-") // so that awk counts the same columns in every row
		if i >= len(t.header) && text == "" {
			continue
		}
		t.needsHeader = t.needsHeader || t.widths[i] == 0
		t.widths[i] = max(t.widths[i], len(names[i]), utf8.RuneCountInString(cells[i]))
	}
	t.pending = append(t.pending, cells)
	if len(t.pending) >= maxPendingRows {
		t.flush(out)
	}
}

func (t *table) flush(out io.Writer) {
	if t.needsHeader {
		t.print(out, slices.Concat(t.header, t.optional))
		t.needsHeader = false
	}
	for _, cells := range t.pending {
		t.print(out, cells)
	}
	t.pending = t.pending[:0]
}

func (t *table) print(out io.Writer, cells []string) {
	padding := 0
	for i, cell := range cells {
		if t.widths[i] > 0 {
			fmt.Fprint(out, strings.Repeat(" ", padding), cell)
			padding = t.widths[i] - utf8.RuneCountInString(cell) + columnGap
		}
	}
	fmt.Fprintln(out)
}

// Rows is a table of plain text, whose rows are printed as they come.
type Rows struct {
	out   io.Writer
	table table
}

// NewRows returns a table that prints its header with its first row.
func NewRows(out io.Writer, header ...string) *Rows { return &Rows{out, table{header: header}} }

// Print prints one row.
func (r *Rows) Print(cells ...string) {
	r.table.add(r.out, cells)
	r.table.flush(r.out)
}
