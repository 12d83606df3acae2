package cli

import (
	"cmp"
	"context"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	// completionTimeout is how long a key press may wait for the server, unless --timeout is given.
	completionTimeout = 2 * time.Second
	maxCompletions    = 500
)

// plainWord matches what no shell would act on. Names come from other users, and shells differ in what they quote.
var plainWord = regexp.MustCompile(`^[\pL\pN_.][\pL\pN_./:@%+,-]*$`)

// nameSource yields the names that may follow what has been typed, and perhaps others.
type nameSource func(ctx context.Context, client *agentclient.Client, typed string) iter.Seq[string]

func (c *connection) completeArgument(names nameSource) {
	c.cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return cobra.NoFileCompletions(cmd, args, typed)
		}
		return c.completion(names)(cmd, args, typed)
	}
}

func (c *connection) completeFlag(flag string, names nameSource) {
	cobra.CheckErr(c.cmd.RegisterFlagCompletionFunc(flag, c.completion(names))) // as in completeWith
}

// completion offers what the server names in time. A failure offers nothing, since a message would garble the prompt.
func (c *connection) completion(names nameSource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
		if applyEnvironment(cmd.Flags()) != nil { // cobra runs no hooks for a completion
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if !given(cmd, "timeout") {
			c.timeout = completionTimeout
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
		defer cancel()
		_ = c.use(func(client *agentclient.Client) error {
			for name := range names(ctx, client, typed) {
				if strings.HasPrefix(name, typed) && plainWord.MatchString(name) && !slices.Contains(offers, name) {
					if offers = append(offers, name); len(offers) == maxCompletions {
						break
					}
				}
			}
			return nil
		})
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// namesOf ends at the list's first error.
func namesOf[T any](items iter.Seq2[T, error], name func(T) string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for item, err := range items {
			if err != nil || !yield(name(item)) {
				return
			}
		}
	}
}

func agentNames(ctx context.Context, client *agentclient.Client, _ string) iter.Seq[string] {
	return namesOf(client.ListAgents(ctx), agentView.Name)
}

func policyNames(ctx context.Context, client *agentclient.Client, _ string) iter.Seq[string] {
	return namesOf(client.ListPolicies(ctx, agentclient.PolicyFilter{}), policyView.Name)
}

func memberNames(ctx context.Context, client *agentclient.Client, typed string) iter.Seq[string] {
	agent, _, complete := strings.Cut(typed, "/")
	if !complete {
		agent = ""
	}
	return namesOf(client.ListMembers(ctx, agentclient.MemberFilter{Agent: agent}), memberArgument)
}

func memberUIDs(ctx context.Context, client *agentclient.Client, _ string) iter.Seq[string] {
	return namesOf(client.ListMembers(ctx, agentclient.MemberFilter{}), (*tenurev1.Member).GetUid)
}

func successorNames(ctx context.Context, client *agentclient.Client, typed string) iter.Seq[string] {
	if strings.Contains(typed, "/") {
		return memberNames(ctx, client, typed)
	}
	return agentNames(ctx, client, typed)
}

// names yields objects that have an owner.
func (f *objectFlags) names(ctx context.Context, client *agentclient.Client, typed string) iter.Seq[string] {
	filter := agentclient.ClaimFilter{Cluster: f.cluster, Namespace: f.namespace}
	if kindAndGroup, name, complete := strings.Cut(typed, "/"); complete {
		kind, group := parseKind(kindAndGroup)
		filter.Kind, filter.Group, filter.NameContains = kind, cmp.Or(group, api.CoreGroup), name
	}
	return func(yield func(string) bool) {
		for claim, err := range client.ListClaims(ctx, filter) {
			// An empty namespace means any to the filter, but none to the command.
			if err != nil || claim.GetObject().GetNamespace() == f.namespace && !yield(claimName(claim)) {
				return
			}
		}
	}
}

// completeNoFiles keeps the shell from offering files to the commands that take no argument, or for the parts of an object.
func completeNoFiles(cmd *cobra.Command) {
	if !cmd.HasSubCommands() && cmd.Use == cmd.Name() {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	for _, flag := range []string{"namespace", "cluster", "group", "kind", "name-contains"} {
		_ = cmd.RegisterFlagCompletionFunc(flag, cobra.NoFileCompletions) // It fails where there is no such flag.
	}
	for _, sub := range cmd.Commands() {
		completeNoFiles(sub)
	}
}

// describeCompletion makes cobra's completion command like the others.
func describeCompletion(cmd *cobra.Command) {
	examples := map[string]string{
		"bash":       "  # Complete in this bash, which needs the bash-completion package\n  source <(tenure completion bash)",
		"zsh":        "  # Complete in every new zsh\n  tenure completion zsh > \"${fpath[1]}/_tenure\"",
		"fish":       "  # Complete in every new fish\n  tenure completion fish > ~/.config/fish/completions/tenure.fish",
		"powershell": "  # Complete in this PowerShell\n  tenure completion powershell | Out-String | Invoke-Expression",
	}
	cmd.Short = "Print a script that completes commands, flags and names in a shell"
	cmd.Long = cmd.Short + ".\n\nThe names of agents, members, policies and owned objects come from the server."
	requireSubcommand(cmd)
	var all []string
	for _, shell := range cmd.Commands() {
		shell.Example, shell.Args = examples[shell.Name()], noArgs
		all = append(all, shell.Example)
	}
	cmd.Example = strings.Join(all, "\n\n")
}
