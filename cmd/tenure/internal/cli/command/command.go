// Package command has what all of tenure's commands share: the connection to a server,
// flags and their variables, lists and watches, completion, and exit codes.
// It imports neither the server nor a client of Kubernetes.
package command

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
)

// Group returns a command that only holds others, with the first example of each.
func Group(name, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short}
	cmd.AddCommand(subcommands...)
	RequireSubcommand(cmd)
	examples := make([]string, len(subcommands))
	for i, sub := range subcommands {
		examples[i], _, _ = strings.Cut(sub.Example, "\n\n")
	}
	cmd.Example = strings.Join(examples, "\n\n")
	return cmd
}

// RequireSubcommand makes cmd print its help, and refuse a word that names none of its commands.
func RequireSubcommand(cmd *cobra.Command) {
	cmd.Args = KnownSubcommand
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
}

// KnownSubcommand refuses a word that names no command below cmd, and suggests the nearest.
func KnownSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if claim, _, _ := cmd.Find([]string{"claim", args[0]}); claim.Name() == args[0] && claim != cmd {
		return Usagef("unknown command %q; the noun comes first, as in 'tenure claim %s'", args[0], args[0])
	}
	// cobra does not rank its suggestions, so look no farther than need be.
	for cmd.SuggestionsMinimumDistance = 1; cmd.SuggestionsMinimumDistance <= 2; cmd.SuggestionsMinimumDistance++ {
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return Usagef("unknown command %q; did you mean %q?", args[0], near[0])
		}
	}
	return Usagef("unknown command %q", args[0])
}

// NoArgs refuses every argument.
func NoArgs(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return Usagef("unexpected argument %q", args[0])
	}
	return nil
}

// UntilInterrupted returns a context that SIGINT or SIGTERM ends. A second signal kills the process.
func UntilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// Note tells the user something that is not data.
func Note(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln("tenure: " + output.Escape(fmt.Sprintf(format, args...)))
}

// Warnf tells the user that something was accepted, but is probably not what they meant.
func Warnf(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln("Warning: " + output.Escape(fmt.Sprintf(format, args...)))
}
