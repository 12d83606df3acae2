// Package output prints resources as tables, JSON, YAML or names. JSON is as in
// the REST API, and no control character in a resource reaches the terminal.
package output

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
)

// Format is a way to print. It serves as a flag's value.
type Format string

// The formats.
const (
	Table Format = "table"
	JSON  Format = "json"
	YAML  Format = "yaml"
	Name  Format = "name"
)

// Formats lists the names that [Format.Set] accepts.
func Formats() []string { return []string{string(Table), string(JSON), string(YAML), string(Name)} }

// Set chooses a format by name.
func (f *Format) Set(name string) error {
	if !slices.Contains(Formats(), name) {
		return errors.New("use table, json, yaml or name")
	}
	*f = Format(name)
	return nil
}

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help texts.
func (*Format) Type() string { return "format" }

// View says how one type of resource looks.
type View[T proto.Message] struct {
	Noun     string // the resource's key in an event, such as "claim"
	Kind     string // what YAML gives as "kind", for a resource that can be applied
	Plural   string // the list's key in JSON, such as "claims"
	Header   []string
	Optional []string // further columns, which are shown only if some row has a value for them
	Row      func(item T, now time.Time) []string
	Name     func(item T) string
}

// Printer prints one type of resource in one format.
type Printer[T proto.Message] struct {
	view   View[T]
	format Format
	out    *bufio.Writer // keeps the first error for Flush
	table  table
}

// NewPrinter returns a printer that writes to out.
func NewPrinter[T proto.Message](out io.Writer, format Format, view View[T]) *Printer[T] {
	return &Printer[T]{view: view, format: format, out: bufio.NewWriter(out), table: table{header: view.Header, optional: view.Optional}}
}

// One prints a single resource.
func (p *Printer[T]) One(item T) error {
	if err := p.add(item, layout{indent: "  ", after: "\n"}); err != nil {
		return err
	}
	return p.Flush()
}

// List prints items as they arrive, so that a long list need not fit in memory,
// and returns how many there were.
func (p *Printer[T]) List(items iter.Seq2[T, error]) (int, error) {
	list := listLayouts(p.format, p.view.Plural)
	count := 0
	for item, err := range items {
		if err == nil {
			err = p.add(item, list.item(count))
		}
		if err != nil {
			return count, errors.Join(err, p.Flush())
		}
		count++
	}
	fmt.Fprint(p.out, list.end(count))
	return count, p.Flush()
}

// Stream prints one of an open-ended series, at the next [Printer.Flush]: JSON
// one to a line, and YAML as a document.
func (p *Printer[T]) Stream(item T) error {
	if p.format == YAML {
		return p.add(item, layout{before: "---\n"})
	}
	return p.add(item, layout{after: "\n"})
}

// Event streams a change of a resource, in the form that a watch has in the REST API.
// A printer that prints events prints nothing else.
func (p *Printer[T]) Event(eventType string, item T) error {
	switch p.format {
	case JSON:
		return writeJSON(p.out, item, layout{after: "\n", event: eventType, noun: p.view.Noun})
	case YAML:
		return writeYAML(p.out, item, "", layout{before: "---\n", event: eventType, noun: p.view.Noun})
	case Name:
		return p.Stream(item)
	default:
		p.table.header = append([]string{"EVENT"}, p.view.Header...)
		p.table.add(p.out, append([]string{eventType}, p.view.Row(item, time.Now())...))
		return nil
	}
}

// Flush writes what has been printed so far.
func (p *Printer[T]) Flush() error {
	p.table.flush(p.out)
	return p.out.Flush()
}

func (p *Printer[T]) add(item T, l layout) error {
	switch p.format {
	case JSON:
		return writeJSON(p.out, item, l)
	case YAML:
		return writeYAML(p.out, item, p.view.Kind, l)
	case Name:
		fmt.Fprintln(p.out, Escape(p.view.Name(item)))
	default:
		p.table.add(p.out, p.view.Row(item, time.Now()))
	}
	return nil
}
