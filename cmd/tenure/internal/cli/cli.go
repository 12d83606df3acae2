// Package cli is the tenure command: the server and the operator's commands.
//
// Commands are a noun and then a verb. Data goes to stdout and all else to
// stderr. Every flag can also be given as a TENURE_* variable.
//
// This package puts the commands together, and tests them from end to end. Each noun
// has a package below it, such as claimcmd, and package command has what they share.
package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/agentcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/applycmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/bridgecmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/claimcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/conflictcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/fightscmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/membercmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/policycmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/servercmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/statuscmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/supervise"
)

// Main runs the process's command line and returns its exit code. An empty
// version stands for the one in Go's build info.
func Main(version string) int {
	if supervise.IsGuard() {
		return supervise.Guard()
	}
	cmd, err := newRoot(version).ExecuteC()
	return command.Report(cmd, err)
}

func newRoot(version string) *cobra.Command {
	root := command.Group("tenure", "Say who owns each object, who is alive, and why",
		fightscmd.New(), servercmd.NewDemo(), servercmd.NewServe(), bridgecmd.New(), statuscmd.New(),
		claimcmd.New(), membercmd.New(), agentcmd.New(), policycmd.New(), objectcmd.New(),
		applycmd.NewApply(), applycmd.NewDiff(), applycmd.NewDelete(), claimcmd.NewExplain(), conflictcmd.New(),
		servercmd.NewBackup(), servercmd.NewRestore(), newVersion(version))
	root.Long = `Tenure says who owns each object, who is alive, and why.

Every flag can be set in the environment: --log-level is TENURE_LOG_LEVEL. The flag wins.
Exit codes: 0 success, 1 failure, 2 bad usage, 3 someone else owns the object or a token is stale.`
	root.Example = `  # See what it does, in a minute
  tenure demo

  # Do controllers fight in kubectl's current cluster?
  tenure fights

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
		if err := command.ApplyEnvironment(cmd.Flags()); err != nil {
			return err
		}
		for _, warning := range misreadFlags(root, os.Args[1:]) {
			command.Warnf(cmd, "%s", warning)
		}
		return refuseEmptyEtag(cmd)
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return command.UsageError(err) })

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

func helpTopic(help *cobra.Command, args []string) error {
	cmd, rest, err := help.Root().Find(args)
	if err != nil {
		return command.UsageError(err)
	}
	return command.KnownSubcommand(cmd, rest)
}
