// Package applycmd has the commands that take files of policies and agents: apply, diff and delete.
// They store nothing until the server has checked all that it can.
package applycmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/manifest"
)

// NewApply returns the command "tenure apply".
func NewApply() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f FILE|DIR|-",
		Short: "Create or replace the policies and agents in files",
		Long: fmt.Sprintf(`Create or replace the policies and agents in files, and show which objects change.

A file holds up to %d MiB of YAML or JSON documents, each with kind: Policy or kind: Agent.
If any is invalid, none is applied. Up to %d changed policies take effect together.
More are applied in steps, with a warning.`, manifest.MaxFileBytes>>20, api.MaxAtomicItems),
		Example: `  # Which fields would change, and which objects would get another owner or config?
  tenure apply -f policies.yaml --dry-run

  # Apply a directory and a file together
  tenure apply -f policies/ -f agents.yaml

  # Make the server match a folder in Git, deletions too
  tenure apply -R -f policies/ --set platform --prune`,
	}
	files := addFileFlags(cmd)
	files.addSetFlags()
	dryRun := addDryRunFlag(cmd)
	format := command.AddOutputFlag(cmd)
	files.run(func(client *agentclient.Client, resources *manifest.Set) error {
		p, err := planApply(cmd, client, resources, files.setToPrune())
		if err != nil {
			return err
		}
		return p.finish(*format, *dryRun)
	})
	return cmd
}

func addDryRunFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("dry-run", false, "show what would change, but store nothing")
}
