package cli

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
)

var (
	// nameFlags take one name. A name may hold a comma, so a list given to one of them is accepted, and matches nothing.
	nameFlags = []string{"cluster", "group", "kind", "member-uid", "name-contains", "namespace", "policy", "uid"}

	secondLabel = regexp.MustCompile(`=.*,[^,=]+=`)
	// octal leaves out 01 to 07, which are the same in decimal.
	octal = regexp.MustCompile(`^[-+]?0+[1-7][0-7]+$`)
)

// misreadFlags says which flags of the command line args are accepted, but probably not read as they were meant.
func misreadFlags(root *cobra.Command, args []string) (warnings []string) {
	cmd, args, err := root.Find(args)
	if err != nil {
		return nil
	}
	written := writtenValues(cmd.Flags(), args)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		name, values := "--"+flag.Name, written[flag.Name]
		if command.OriginOf(flag) == command.FromEnvironment {
			name = command.VariableFor(flag.Name)
			values = []string{os.Getenv(name)}
		}
		_, repeatable := flag.Value.(pflag.SliceValue)
		if !repeatable && len(slices.Compact(slices.Clone(values))) > 1 {
			warnings = append(warnings, fmt.Sprintf("%s takes one value and is given %q, so only %q counts; give it once", name, values, values[len(values)-1]))
		}
		for _, value := range values {
			if how := misreadValue(cmd.Flags(), flag, value); how != "" {
				warnings = append(warnings, fmt.Sprintf("%s %q %s", name, value, how))
			}
		}
	})
	return warnings
}

// writtenValues returns every value that args give to each flag, since a flag itself keeps only its last. It sets no flag.
func writtenValues(flags *pflag.FlagSet, args []string) map[string][]string {
	scratch := pflag.NewFlagSet("", pflag.ContinueOnError)
	scratch.AddFlagSet(flags)
	scratch.SetOutput(io.Discard)
	written := map[string][]string{}
	// The command has parsed the same arguments, and has reported any fault in them.
	_ = scratch.ParseAll(args, func(flag *pflag.Flag, value string) error {
		written[flag.Name] = append(written[flag.Name], value)
		return nil
	})
	return written
}

// misreadValue continues a sentence about a value. It is empty if nothing is suspicious.
func misreadValue(flags *pflag.FlagSet, flag *pflag.Flag, value string) string {
	switch {
	case namesAFlag(flags, value):
		return "has the name of a flag as its value, so that flag is not set; check for a missing value"
	case flag.Name == "label" && secondLabel.MatchString(value):
		return "is one label with a comma in its value; for several labels, give --label once for each"
	case slices.Contains(nameFlags, flag.Name) && strings.Contains(value, ","):
		return "is one name with a comma in it, and not a list; run the command once for each name"
	case strings.Contains(flag.Value.Type(), "int") && octal.MatchString(value):
		return "is read as an octal number; for a decimal one, leave out the leading zero"
	default:
		return ""
	}
}

func namesAFlag(flags *pflag.FlagSet, value string) bool {
	name, _, _ := strings.Cut(value, "=")
	if long, ok := strings.CutPrefix(name, "--"); ok {
		return flags.Lookup(long) != nil
	}
	short, ok := strings.CutPrefix(name, "-")
	return ok && len(short) == 1 && flags.ShorthandLookup(short) != nil
}
