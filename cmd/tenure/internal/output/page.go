package output

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
)

// Page is a screen for people: labelled lines, and tables under titles. Its zero value is empty.
type Page struct{ text strings.Builder }

// Field adds a labelled line.
func (p *Page) Field(label, format string, args ...any) {
	fmt.Fprintf(&p.text, "%-12s%s\n", label+":", Escape(fmt.Sprintf(format, args...)))
}

// Note adds a line under a section's table.
func (p *Page) Note(format string, args ...any) {
	fmt.Fprintf(&p.text, "  %s\n", Escape(fmt.Sprintf(format, args...)))
}

func (p *Page) String() string { return p.text.String() }

// Section adds items to a page as a table, or the word "none".
func Section[T proto.Message](p *Page, title string, view View[T], items []T) {
	fmt.Fprintf(&p.text, "\n%s:\n", Escape(title))
	if len(items) == 0 {
		p.Note("none")
		return
	}
	var rows strings.Builder
	t, now := table{header: view.Header, optional: view.Optional}, time.Now()
	for _, item := range items {
		t.add(&rows, view.Row(item, now))
	}
	t.flush(&rows)
	for row := range strings.Lines(rows.String()) {
		p.text.WriteString("  " + row)
	}
}
