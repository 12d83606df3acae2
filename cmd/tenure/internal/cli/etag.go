package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
)

// refuseEmptyEtag keeps an unset shell variable from dropping the guard of any command that has one.
func refuseEmptyEtag(cmd *cobra.Command) error {
	flag := cmd.Flag("etag")
	if flag == nil || flag.Value.String() != "" {
		return nil
	}
	name := command.VariableFor(flag.Name)
	if flag.Changed {
		name = "--" + flag.Name
	} else if _, set := os.LookupEnv(name); !set {
		return nil
	}
	return command.Usagef("%s is empty; give the etag that 'get -o yaml' shows, or leave it out to go without the check", name)
}
