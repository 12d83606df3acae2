package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
)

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
	command.RequireSubcommand(cmd)
	var all []string
	for _, shell := range cmd.Commands() {
		shell.Example, shell.Args = examples[shell.Name()], command.NoArgs
		all = append(all, shell.Example)
	}
	cmd.Example = strings.Join(all, "\n\n")
}
