package applycmd

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/policycmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/manifest"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/policysteps"
)

// NewDelete returns the command "tenure delete".
func NewDelete() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete -f FILE|DIR|-",
		Short: "Delete the policies and agents in files",
		Long: `Delete the policies and agents that files name, and show which objects change.

The policies go first, and together. An agent that has live members or claims stays.`,
		Example: `  # Who would get the objects of these policies?
  tenure delete -f policies.yaml --dry-run

  # Delete all that a folder has
  tenure delete -R -f policies/ --ignore-not-found`,
	}
	files := addFileFlags(cmd)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return command.Usagef("unexpected argument %q; give files with -f, or use 'tenure policy delete' or 'tenure agent delete'", args[0])
		}
		return nil
	}
	ignoreNotFound := cmd.Flags().Bool("ignore-not-found", false, "succeed even if some of them do not exist")
	dryRun := addDryRunFlag(cmd)
	format := command.AddOutputFlag(cmd)
	files.run(func(client *agentclient.Client, resources *manifest.Set) error {
		p := &plan{cmd: cmd, client: client}
		missing, err := p.planDelete(resources)
		if err != nil {
			return err
		}
		if *ignoreNotFound {
			missing = nil
		}
		for _, err := range missing {
			command.Note(cmd, "%v", err)
		}
		if err := p.finish(*format, *dryRun); err != nil || len(missing) == 0 {
			return err
		}
		return command.ExitError(command.ExitFailure)
	})
	return cmd
}

// planDelete plans to delete those of resources that exist, and returns an error for each of the others.
func (p *plan) planDelete(resources *manifest.Set) (missing []error, err error) {
	exists := func(place manifest.Place, err error) (bool, error) {
		refusal, refused := api.AsError(err)
		switch {
		case errors.Is(err, agentclient.ErrNotFound):
			missing = append(missing, api.Errorf(refusal.Reason, "%s: %v", place, refusal))
			return false, nil
		case refused && refusal.Field != "":
			return false, api.Errorf(refusal.Reason, "%s: %v", place, refusal)
		default:
			return err == nil, err
		}
	}
	var edits []policysteps.Edit
	for _, policy := range resources.Policies {
		_, err := p.client.GetPolicy(p.cmd.Context(), policycmd.NameOf(policy.Resource))
		if found, err := exists(policy.Place, err); err != nil {
			return nil, err
		} else if found {
			edits = append(edits, policysteps.Edit{Policy: policy.Resource, Delete: true, Origin: policy.Place.String()})
		}
	}
	for _, agent := range resources.Agents {
		_, err := p.client.GetAgent(p.cmd.Context(), agent.Resource.GetName())
		if found, err := exists(agent.Place, err); err != nil {
			return nil, err
		} else if found {
			p.deletedAgents = append(p.deletedAgents, agent.Resource)
		}
	}
	return missing, p.planPolicies(edits)
}
