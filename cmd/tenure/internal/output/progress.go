package output

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

// Progress is a bar that shows only on a terminal.
type Progress struct {
	out   io.Writer // nil if it does not show
	label string
	drawn time.Time
}

// IsTerminal reports whether out is a terminal.
func IsTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// NewProgress returns a bar that has not been drawn yet.
func NewProgress(out io.Writer, label string) *Progress {
	if !IsTerminal(out) {
		out = nil
	}
	return &Progress{out: out, label: label}
}

// Set draws the bar, at most ten times a second.
func (p *Progress) Set(done, total int64) {
	const width = 30
	if p.out == nil || total <= 0 || time.Since(p.drawn) < time.Second/10 {
		return
	}
	p.drawn = time.Now()
	filled := int(width * min(done, total) / total)
	fmt.Fprintf(p.out, "\r%s [%s%s] %d of %d", p.label, strings.Repeat("#", filled), strings.Repeat(" ", width-filled), done, total)
}

// Say draws a line of text in place of the bar, for work that has no known total.
func (p *Progress) Say(text string) {
	if p.out != nil {
		p.drawn = time.Now()
		fmt.Fprintf(p.out, "\r%s\x1b[K", text)
	}
}

// Erase removes the bar, so that the next line can take its place.
func (p *Progress) Erase() {
	if !p.drawn.IsZero() {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
