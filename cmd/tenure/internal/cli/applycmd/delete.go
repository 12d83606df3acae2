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
	cmd.Flags().StringVar(&files.set, "set", "", "fail unless all that would be deleted is in this set")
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
	var edits []policysteps.Edit
	for _, policy := range resources.Policies {
		stored, err := p.client.GetPolicy(p.cmd.Context(), policycmd.NameOf(policy.Resource))
		switch err := checkDeletion(policy.Place, policy.Resource, stored, err); {
		case err == nil:
			edits = append(edits, policysteps.Edit{Policy: stored, Delete: true})
		case errors.Is(err, agentclient.ErrNotFound):
			missing = append(missing, err)
		default:
			return nil, err
		}
	}
	for _, agent := range resources.Agents {
		stored, err := p.client.GetAgent(p.cmd.Context(), agent.Resource.GetName())
		switch err := checkDeletion(agent.Place, agent.Resource, stored, err); {
		case err == nil:
			p.deletedAgents = append(p.deletedAgents, stored)
		case errors.Is(err, agentclient.ErrNotFound):
			missing = append(missing, err)
		default:
			return nil, err
		}
	}
	return missing, p.planPolicies(edits)
}

// guarded is a policy or an agent.
type guarded interface {
	GetName() string
	GetEtag() string
	GetSet() string
}

// checkDeletion compares a document with what was read under its name. The deletion then carries the etag that was read.
func checkDeletion(place manifest.Place, written, stored guarded, readErr error) error {
	refusal, refused := api.AsError(readErr)
	switch {
	case refused && (refusal.Field != "" || refusal.Reason == api.ReasonNotFound):
		return api.Errorf(refusal.Reason, "%s: %v", place, refusal)
	case readErr != nil:
		return readErr
	case written.GetEtag() != "" && written.GetEtag() != stored.GetEtag():
		return explain(api.Errorf(api.ReasonEtagMismatch, "%s: %q has changed since its etag was read; read it again", place, stored.GetName()))
	case written.GetSet() != "" && written.GetSet() != stored.GetSet():
		return api.Errorf(api.ReasonSetMismatch, "%s: %q is not in the set %q; take it out of the files", place, stored.GetName(), written.GetSet())
	default:
		return nil
	}
}
