// Package cli is the tenure command: the server and the operator's commands.
//
// Commands are a noun and then a verb. Data goes to stdout and all else to
// stderr. Every flag can also be given as a TENURE_* variable.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/supervise"
)

// Main runs the process's command line and returns its exit code. An empty
// version stands for the one in Go's build info.
func Main(version string) int {
	if supervise.IsGuard() {
		return supervise.Guard()
	}
	cmd, err := newRoot(version).ExecuteC()
	return report(cmd, err)
}

func newRoot(version string) *cobra.Command {
	root := group("tenure", "Say who owns each object, who is alive, and why",
		newDemo(), newServe(), newBridge(), newStatus(), newClaim(), newMember(), newAgent(), newPolicy(), newObject(), newApply(), newExplain(), newConflict(),
		newBackup(), newRestore(), newVersion(version))
	root.Long = `Tenure says who owns each object, who is alive, and why.

Every flag can be set in the environment: --log-level is TENURE_LOG_LEVEL. The flag wins.
Exit codes: 0 success, 1 failure, 2 bad usage, 3 someone else owns the object or a token is stale.`
	root.Example = `  # See what it does, in a minute
  tenure demo

  # Start a server
  tenure serve

  # Run a job that must never run twice at once
  tenure claim run Job/backup --agent backup -- ./backup.sh

  # See who owns what
  tenure claim list

  # Is anything wrong?
  tenure status

  # Who owns this, why, who else wants it, and is the owner alive?
  tenure claim describe Deployment.apps/web -n prod`
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := applyEnvironment(cmd.Flags()); err != nil {
			return err
		}
		for _, warning := range misreadFlags(root, os.Args[1:]) {
			warnf(cmd, "%s", warning)
		}
		return refuseEmptyEtag(cmd)
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })

	// cobra's own commands exit 0 on a word that they do not know.
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  tenure help claim run"
			cmd.Args = helpTopic
		case "completion":
			describeCompletion(cmd)
		}
	}
	completeNoFiles(root)
	return root
}

// group returns a command that only holds others, with the first example of each.
func group(name, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short}
	cmd.AddCommand(subcommands...)
	requireSubcommand(cmd)
	examples := make([]string, len(subcommands))
	for i, sub := range subcommands {
		examples[i], _, _ = strings.Cut(sub.Example, "\n\n")
	}
	cmd.Example = strings.Join(examples, "\n\n")
	return cmd
}

func requireSubcommand(cmd *cobra.Command) {
	cmd.Args = knownSubcommand
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
}

func knownSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if claim, _, _ := cmd.Find([]string{"claim", args[0]}); claim.Name() == args[0] && claim != cmd {
		return usagef("unknown command %q; the noun comes first, as in 'tenure claim %s'", args[0], args[0])
	}
	// cobra does not rank its suggestions, so look no farther than need be.
	for cmd.SuggestionsMinimumDistance = 1; cmd.SuggestionsMinimumDistance <= 2; cmd.SuggestionsMinimumDistance++ {
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return usagef("unknown command %q; did you mean %q?", args[0], near[0])
		}
	}
	return usagef("unknown command %q", args[0])
}

func helpTopic(help *cobra.Command, args []string) error {
	cmd, rest, err := help.Root().Find(args)
	if err != nil {
		return usageError{err}
	}
	return knownSubcommand(cmd, rest)
}

func noArgs(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usagef("unexpected argument %q", args[0])
	}
	return nil
}

// untilInterrupted returns a context that SIGINT or SIGTERM ends. A second signal kills the process.
func untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// note tells the user something that is not data.
func note(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln("tenure: " + output.Escape(fmt.Sprintf(format, args...)))
}

// warnf tells the user that something was accepted, but is probably not what they meant.
func warnf(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln("Warning: " + output.Escape(fmt.Sprintf(format, args...)))
}
