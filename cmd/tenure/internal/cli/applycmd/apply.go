// Package applycmd is "tenure apply", which stores the policies and agents in files.
// It stores nothing until the server has checked all of them.
package applycmd

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/policycmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/manifest"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// New returns the command "tenure apply".
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f FILE|DIR|-",
		Short: "Create or replace the policies and agents in files",
		Long: fmt.Sprintf(`Create or replace the policies and agents in files, and show which objects change.

A file holds up to %d MiB of YAML or JSON documents, each with kind: Policy or kind: Agent.
If any is invalid, none is applied. Up to %d changed policies take effect together.
More are applied in steps, with a warning.`, manifest.MaxFileBytes>>20, api.MaxAtomicItems),
		Example: `  # Which objects would get another owner or config?
  tenure apply -f policies.yaml --dry-run

  # Apply a directory and a file together
  tenure apply -f policies/ -f agents.yaml`,
		Args:              command.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	paths := cmd.Flags().StringArrayP("filename", "f", nil, "a file, a directory, or - for stdin; may be repeated (required)")
	dryRun := cmd.Flags().Bool("dry-run", false, "show what would change, but store nothing")
	ignoreEtags := cmd.Flags().Bool("ignore-etags", false, "apply a document even if its etag is stale")
	format := command.AddOutputFlag(cmd)
	conn := command.AddConnectionFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		set, err := readManifests(cmd, *paths)
		if err != nil {
			return err
		}
		if *ignoreEtags {
			dropEtags(set)
		}
		return conn.Use(func(client *agentclient.Client) error {
			return applySet(cmd, client, set, *format, *dryRun)
		})
	}
	return cmd
}

func readManifests(cmd *cobra.Command, paths []string) (*manifest.Set, error) {
	if len(paths) == 0 {
		return nil, command.Usagef("name what to apply with -f FILE, -f DIR or -f -")
	}
	set, err := manifest.Read(paths, cmd.InOrStdin())
	if err != nil {
		return nil, command.UsageError(err)
	}
	for _, warning := range set.Warnings() {
		command.Warnf(cmd, "%s", warning)
	}
	if set.Documents == 0 {
		return nil, command.Usagef("found no documents in %s; a directory's files must end in .yaml, .yml or .json", strings.Join(paths, ", "))
	}
	return set, nil
}

func dropEtags(set *manifest.Set) {
	for _, agent := range set.Agents {
		agent.Resource.Etag = ""
	}
	for _, policy := range set.Policies {
		policy.Resource.Etag = ""
	}
}

// applySet takes many calls, so it stores nothing until all has been checked.
func applySet(cmd *cobra.Command, client *agentclient.Client, set *manifest.Set, format output.Format, dryRun bool) error {
	// An agent goes before the policies, so that their objects find it in the right mode. One whose
	// mode is to stay open goes after them, since only a policy can create it so.
	var before, after []placedAgent
	for _, agent := range set.Agents {
		if _, err := applyAgent(cmd.Context(), client, agent, true); err != nil {
			return err
		}
		if set.OpenMode[agent.Resource.GetName()] {
			after = append(after, agent)
		} else {
			before = append(before, agent)
		}
	}
	steps, unchanged, err := planPolicies(cmd.Context(), client, set.Policies)
	if err != nil {
		return err
	}
	if len(steps) > 1 {
		command.Warnf(cmd, "the changed policies do not fit one call (%d policies, %d MiB), so they take effect in %d steps, the highest ranking first; "+
			"an object is counted in each step that changes it", api.MaxAtomicItems, api.MaxAtomicBytes>>20, len(steps))
	}
	if warning := outOfOrder(steps); warning != "" {
		command.Warnf(cmd, "%s", warning)
	}
	total := &tenurev1.ApplyPoliciesResponse{Settled: true}
	if dryRun {
		for _, step := range steps {
			addChanges(total, step.preview)
		}
		command.Note(cmd, "the documents are valid; this is a dry run, so nothing was applied")
		return policycmd.PrintChanges(cmd, format, total, true)
	}

	if err := storeAgents(cmd, client, before, false); err != nil {
		return err
	}
	noteApplied(cmd, unchanged)
	for i, step := range steps {
		reply, err := policycmd.Service(client).ApplyPolicies(cmd.Context(), step.request(false))
		if err != nil {
			if i > 0 {
				command.Note(cmd, "stopped after %d of %d steps, which stay applied; to finish, apply again, with --ignore-etags if the files have etags", i, len(steps))
			}
			return blamePolicy(err, step.policies)
		}
		noteApplied(cmd, step.policies)
		addChanges(total, reply)
	}
	if err := storeAgents(cmd, client, after, true); err != nil {
		return err
	}
	return policycmd.PrintChanges(cmd, format, total, false)
}

type placedAgent = manifest.Placed[*tenurev1.Agent]

func storeAgents(cmd *cobra.Command, client *agentclient.Client, agents []placedAgent, wantOpenMode bool) error {
	for _, agent := range agents {
		stored, err := applyAgent(cmd.Context(), client, agent, false)
		if err != nil {
			return err
		}
		command.Note(cmd, "applied agent %q", stored.GetName())
		if wantOpenMode && stored.GetMode() != tenurev1.Agent_MODE_UNSPECIFIED {
			command.Warnf(cmd, "%s: agent %q is %s after this apply, since only an agent that a policy created has an open mode; write the mode that it should have",
				agent.Place, stored.GetName(), stored.GetMode())
		}
	}
	return nil
}

func applyAgent(ctx context.Context, client *agentclient.Client, agent placedAgent, validateOnly bool) (*tenurev1.Agent, error) {
	request := &tenurev1.ApplyAgentRequest{Agent: agent.Resource, ValidateOnly: validateOnly}
	reply, err := tenurev1.NewAgentServiceClient(client.Conn()).ApplyAgent(ctx, request)
	if err != nil {
		return nil, blame(err, agent.Place, "agent.")
	}
	return reply.GetAgent(), nil
}

func noteApplied(cmd *cobra.Command, policies []placedPolicy) {
	for _, policy := range policies {
		command.Note(cmd, "applied policy %q", policycmd.Format(policy.Resource))
	}
}

// blamePolicy names the document at fault, if the refusal of a call with these policies points to one.
func blamePolicy(err error, policies []placedPolicy) error {
	if refusal, ok := api.AsError(err); ok {
		for i, policy := range policies {
			if item := fmt.Sprintf("policies[%d]", i); strings.HasPrefix(refusal.Field, item) {
				return blame(err, policy.Place, item+".")
			}
		}
	}
	return withEtagHint(command.FromStub(err))
}

// blame puts a document's place in a refusal, instead of the prefix that its fields have in the request.
func blame(err error, place manifest.Place, prefix string) error {
	refusal, ok := api.AsError(err)
	if !ok {
		return command.FromStub(err)
	}
	return withEtagHint(api.Errorf(refusal.Reason, "%s: %s", place, strings.TrimPrefix(refusal.Message, prefix)))
}

func withEtagHint(err error) error {
	if api.ReasonOf(err) == api.ReasonEtagMismatch {
		return fmt.Errorf("%w; or overwrite it with --ignore-etags", err)
	}
	return err
}
