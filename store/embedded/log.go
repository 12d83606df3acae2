package embedded

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"

	"go.uber.org/zap/zapcore"
)

// routineErrors are those that etcd or its caller gets over by trying again.
var routineErrors = []string{
	"failed to update storage version", // it races with the first commit
	"bootstrap failed",                 // the caller gets the error
	"rejecting promote learner: learner is not ready",
}

// logCore passes etcd's log on to slog. etcd warns of much that is routine here,
// such as a write for a lease that has ended, so its warnings count as debug.
type logCore struct {
	logger   *slog.Logger
	stopping *atomic.Bool // etcd reports the closing of its own listeners as errors
}

func newLogCore(logger *slog.Logger) *logCore {
	return &logCore{logger: logger.With("component", "etcd"), stopping: new(atomic.Bool)}
}

func (c *logCore) level(entry zapcore.Entry) slog.Level {
	switch {
	case slices.Contains(routineErrors, entry.Message):
		return slog.LevelDebug
	case entry.Level > zapcore.ErrorLevel, entry.Level == zapcore.ErrorLevel && !c.stopping.Load():
		return slog.LevelError
	case entry.Message == "slow fdatasync": // the usual cause of slow calls, and only an operator can fix it
		return slog.LevelWarn
	default:
		return slog.LevelDebug
	}
}

func (c *logCore) Enabled(level zapcore.Level) bool { return level >= zapcore.WarnLevel }

func (c *logCore) With(fields []zapcore.Field) zapcore.Core {
	return &logCore{logger: slog.New(c.logger.Handler().WithAttrs(attrs(fields))), stopping: c.stopping}
}

func (c *logCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) && c.logger.Enabled(context.Background(), c.level(entry)) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c *logCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	c.logger.LogAttrs(context.Background(), c.level(entry), entry.Message, attrs(fields)...)
	return nil
}

func (c *logCore) Sync() error { return nil }

func attrs(fields []zapcore.Field) []slog.Attr {
	encoder := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(encoder)
	}
	out := make([]slog.Attr, 0, len(fields))
	for _, key := range slices.Sorted(maps.Keys(encoder.Fields)) {
		out = append(out, slog.Any(key, encoder.Fields[key]))
	}
	return out
}
