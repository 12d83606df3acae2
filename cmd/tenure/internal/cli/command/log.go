package command

import (
	"io"
	"log/slog"

	"github.com/spf13/cobra"
)

// LogFlags are the flags of a command that keeps a log.
type LogFlags struct{ level, format string }

// Add gives cmd the flags.
func (f *LogFlags) Add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.level, "log-level", "info", "the least level to log: debug, info, warn, error")
	cmd.Flags().StringVar(&f.format, "log-format", "text", "how to log: text, json")
	completeWith(cmd, "log-level", []string{"debug", "info", "warn", "error"})
	completeWith(cmd, "log-format", []string{"text", "json"})
}

// Logger returns the logger that the flags describe.
func (f *LogFlags) Logger(out io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.level)) != nil {
		return nil, Usagef("--log-level %q is not a level; use debug, info, warn or error", f.level)
	}
	options := &slog.HandlerOptions{Level: level}
	switch f.format {
	case "text":
		return slog.New(slog.NewTextHandler(out, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(out, options)), nil
	default:
		return nil, Usagef("--log-format %q is not a format; use text or json", f.format)
	}
}
