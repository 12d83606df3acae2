package fightscmd

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/fights"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
)

// shownFields is how many of a fight's other fields the summary names.
const shownFields = 5

// printer is a [fights.Observer].
type printer struct {
	cmd    *cobra.Command
	format output.Format
	length time.Duration
	rows   *output.Rows
	line   *output.Progress
}

func newPrinter(cmd *cobra.Command, format output.Format, length time.Duration) *printer {
	out := cmd.OutOrStdout()
	if format == output.JSON {
		out = cmd.ErrOrStderr() // Standard output is for the one document.
	}
	return &printer{
		cmd: cmd, format: format, length: length, line: output.NewProgress(cmd.ErrOrStderr(), ""),
		rows: output.NewRows(out, "NAMESPACE", "OBJECT", "FIELD", "WRITERS", "REVERSALS", "VALUES"),
	}
}

func (p *printer) erase() { p.line.Erase() }

func (p *printer) Found(f fights.Fight) {
	p.erase()
	p.rows.Print(f.Object.Namespace, objectarg.Format(f.Object), f.Field, writersOf(f), fmt.Sprint(f.Reversals), valuesOf(f))
}

func (p *printer) Note(text string) {
	p.erase()
	command.Note(p.cmd, "%s", text)
}

func (p *printer) Progress(objects int, watched time.Duration) {
	switch {
	case watched == 0:
		p.line.Say(fmt.Sprintf("Listing: %d objects so far", objects))
	case p.length == 0:
		p.line.Say(fmt.Sprintf("Watching %d objects for %s so far; Ctrl-C ends it", objects, watched.Truncate(time.Second)))
	default:
		p.line.Say(fmt.Sprintf("Watching %d objects: %s left", objects, max(p.length-watched, 0).Round(time.Second)))
	}
}

func writersOf(f fights.Fight) string {
	names := strings.Join(f.Writers, ", ")
	if f.Kind == fights.Flapping {
		return names + " (flapping under one name)"
	}
	return names
}

func valuesOf(f fights.Fight) string {
	if len(f.Values) == 0 {
		return "(hidden)"
	}
	return strings.Join(f.Values, ", ")
}

func (p *printer) finish(report fights.Report) error {
	if p.format == output.JSON {
		return writeJSON(p.cmd.OutOrStdout(), report)
	}
	scope := fmt.Sprintf("among %d objects in %s", report.Objects, report.Watched.Round(time.Second))
	if len(report.Skipped) > 0 {
		scope += fmt.Sprintf(", with %d resources skipped", len(report.Skipped))
	}
	if report.Objects == 0 {
		p.cmd.PrintErrln("No objects were found. Check --namespace, --selector and --resources.")
		return nil
	}
	if len(report.Fights) == 0 {
		p.cmd.PrintErrf("No fights %s. A slow one needs a longer --for.\n", scope)
		return nil
	}
	var summary strings.Builder
	fmt.Fprintf(&summary, "\nFights %s: %d\n", scope, len(report.Fights))
	for _, f := range report.Fights {
		fmt.Fprintf(&summary, "\n%s", describe(f))
	}
	_, err := io.WriteString(p.cmd.OutOrStdout(), summary.String())
	return err
}

func describe(f fights.Fight) *output.Page {
	var page output.Page
	page.Field("Object", "%s", f.Object)
	page.Field("Field", "%s", f.Field)
	if others := f.Fields[1:]; len(others) > shownFields {
		page.Field("With it", "%s, and %d more", strings.Join(others[:shownFields], ", "), len(others)-shownFields)
	} else if len(others) > 0 {
		page.Field("With it", "%s", strings.Join(others, ", "))
	}
	page.Field("Writers", "%s", writersOf(f))
	page.Field("Reversals", "%d", f.Reversals)
	page.Field("Values", "%s", valuesOf(f))
	page.Field("To end it", "%s", f.Advice())
	return &page
}

type fightJSON struct {
	Object json.RawMessage `json:"object"`
	fights.Fight
	Advice string `json:"advice"`
}

func writeJSON(out io.Writer, report fights.Report) error {
	document := struct {
		Fights  []fightJSON `json:"fights"`
		Objects int         `json:"objects"`
		Skipped []string    `json:"skipped"`
	}{Fights: []fightJSON{}, Objects: report.Objects, Skipped: append([]string{}, report.Skipped...)}
	for _, f := range report.Fights {
		object, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(f.Object.Proto())
		if err != nil {
			return err
		}
		document.Fights = append(document.Fights, fightJSON{object, f, f.Advice()})
	}
	text, err := json.MarshalIndent(document, "", "  ")
	if err == nil {
		_, err = fmt.Fprintln(out, output.EscapeQuoted(string(text)))
	}
	return err
}
