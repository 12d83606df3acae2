package command

import (
	"context"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
)

const (
	// completionTimeout is how long a key press may wait for the server, unless --timeout is given.
	completionTimeout = 2 * time.Second
	maxCompletions    = 500
)

// plainWord matches what no shell would act on. Names come from other users, and shells differ in what they quote.
var plainWord = regexp.MustCompile(`^[\pL\pN_.][\pL\pN_./:@%+,-]*$`)

// NameSource yields the names that may follow what has been typed, and perhaps others.
type NameSource func(ctx context.Context, client *agentclient.Client, typed string) iter.Seq[string]

// CompleteArgument offers names for the command's first argument.
func (c *Connection) CompleteArgument(names NameSource) {
	c.cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return cobra.NoFileCompletions(cmd, args, typed)
		}
		return c.Completion(names)(cmd, args, typed)
	}
}

// CompleteFlag offers names for a flag's value.
func (c *Connection) CompleteFlag(flag string, names NameSource) {
	cobra.CheckErr(c.cmd.RegisterFlagCompletionFunc(flag, c.Completion(names))) // as in completeWith
}

// Completion offers what the server names in time. A failure offers nothing, since a message would garble the prompt.
func (c *Connection) Completion(names NameSource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
		if ApplyEnvironment(cmd.Flags()) != nil { // cobra runs no hooks for a completion
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if !Given(cmd, "timeout") {
			c.timeout = completionTimeout
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
		defer cancel()
		_ = c.Use(func(client *agentclient.Client) error {
			for name := range names(ctx, client, typed) {
				if strings.HasPrefix(name, typed) && plainWord.MatchString(name) && !slices.Contains(offers, name) {
					offers = append(offers, name)
					if len(offers) == maxCompletions {
						break
					}
				}
			}
			return nil
		})
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// NamesOf yields the name of each item. It ends at the list's first error.
func NamesOf[T any](items iter.Seq2[T, error], name func(T) string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for item, err := range items {
			if err != nil || !yield(name(item)) {
				return
			}
		}
	}
}
