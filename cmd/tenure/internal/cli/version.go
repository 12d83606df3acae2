package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
)

func newVersion(override string) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version",
		Example: "  tenure version",
		Args:    command.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			version := cmp.Or(override, moduleVersion(), "(devel)")
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "tenure %s %s %s/%s\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}

// moduleVersion is the tag or commit that Go recorded at build time, if any.
func moduleVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return ""
}
