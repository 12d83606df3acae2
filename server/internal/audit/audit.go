// Package audit writes the audit log: a line of JSON for each operator's action, each preemption and each denied call.
//
// A line holds only names, never a credential or a config. Denied calls can add only so much to the log; see [Log.Denied].
package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"
)

// Event is the kind of a line.
type Event string

// The events.
const (
	Action     Event = "action"
	Preemption Event = "preemption"
	Denial     Event = "denial"
)

// Line is who did what.
type Line struct {
	Event    Event
	Identity string // empty if the caller showed none that is known
	Host     string
	Method   string
	Target   []slog.Attr
	Outcome  string

	count int // of the denied calls that it sums up, if it does
}

// Log is an audit log. A nil one writes nothing.
type Log struct {
	handler slog.Handler
	logger  *slog.Logger

	// Strangers have an allowance of their own, so that they cannot crowd out the callers that have a name.
	known, strangers *denials
}

// New checks that a file can be written, and starts nothing. The path "-" stands for stdout. logger hears of lines that were lost.
func New(path string, logger *slog.Logger) (*Log, error) {
	var out io.Writer = os.Stdout
	if path != "-" {
		out = file(path)
		if _, err := out.Write(nil); err != nil {
			return nil, fmt.Errorf("--audit-log cannot be written (%w); give a file in a directory that exists, or - for stdout", err)
		}
	}
	return newLog(out, logger), nil
}

func newLog(out io.Writer, logger *slog.Logger) *Log {
	handler := slog.NewJSONHandler(out, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		switch a.Key {
		case slog.LevelKey:
			return slog.Attr{}
		case slog.MessageKey:
			a.Key = "event"
		}
		return a
	}})
	return &Log{handler: handler, logger: logger, known: newDenials(), strangers: newDenials()}
}

// file is opened for each line, so that it can be rotated by renaming it.
type file string

func (f file) Write(line []byte) (int, error) {
	opened, err := os.OpenFile(string(f), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	n, err := opened.Write(line)
	return n, errors.Join(err, opened.Close())
}

// Write adds a line. The call has been served by then, so a line that cannot be written goes to the server's log instead.
func (l *Log) Write(ctx context.Context, line Line) {
	if l == nil {
		return
	}
	target := slog.GroupAttrs("target", line.Target...)
	if len(line.Target) == 0 {
		target = slog.Any("target", struct{}{}) // slog would leave an empty group out
	}
	attrs := []slog.Attr{
		slog.String("identity", line.Identity), slog.String("host", line.Host), slog.String("method", line.Method), target, slog.String("outcome", line.Outcome),
	}
	if line.count > 0 {
		attrs = append(attrs, slog.Int("count", line.count))
	}
	record := slog.NewRecord(time.Now().UTC(), slog.LevelInfo, string(line.Event), 0)
	record.AddAttrs(attrs...)
	if err := l.handler.Handle(ctx, record); err != nil {
		l.logger.LogAttrs(ctx, slog.LevelError, "cannot write to the audit log", append(attrs, slog.String("event", string(line.Event)), slog.Any("error", err))...)
	}
}
