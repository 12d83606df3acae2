package command

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
)

// VariableFor names the environment variable that stands for a flag.
func VariableFor(flag string) string {
	return "TENURE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Origin is where a flag's value came from. A greater one wins.
type Origin int

// The origins, from the weakest to the strongest.
const (
	FromDefault Origin = iota
	FromEnvironment
	FromCommandLine
)

// OriginOf says where a flag's value came from.
func OriginOf(flag *pflag.Flag) Origin {
	switch {
	case flag.Changed:
		return FromCommandLine
	case flag.Name != "help" && os.Getenv(VariableFor(flag.Name)) != "":
		return FromEnvironment
	default:
		return FromDefault
	}
}

// Given tells a flag that was set to its zero value from one that was left out.
func Given(cmd *cobra.Command, flag string) bool { return OriginOf(cmd.Flag(flag)) != FromDefault }

// ApplyEnvironment sets each flag that the command line left alone from its variable.
func ApplyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if err != nil || OriginOf(flag) != FromEnvironment {
			return
		}
		variable := VariableFor(flag.Name)
		if invalid := flag.Value.Set(os.Getenv(variable)); invalid != nil {
			err = Usagef("invalid value %q for %s: %w", os.Getenv(variable), variable, invalid)
		}
	})
	return err
}

// RequirePositive refuses a duration of zero or less.
func RequirePositive(flag string, d time.Duration) error {
	if d <= 0 {
		return Usagef("--%s is %s; give a duration above zero, such as 30s", flag, d)
	}
	return nil
}

// RequireNotNegative refuses a duration below zero.
func RequireNotNegative(flag string, d time.Duration) error {
	if d < 0 {
		return Usagef("--%s is %s; give a duration that is not negative", flag, d)
	}
	return nil
}

// completeWith offers choices for a flag in shell completion.
func completeWith(cmd *cobra.Command, flag string, choices []string) {
	// This fails only for a flag that is missing or has choices already, which any run would show.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// AddOutputFlag gives cmd the flag --output.
func AddOutputFlag(cmd *cobra.Command) *output.Format {
	format := output.Table
	cmd.Flags().VarP(&format, "output", "o", "how to print: "+strings.Join(output.Formats(), ", "))
	completeWith(cmd, "output", output.Formats())
	return &format
}

type protoEnum interface {
	~int32
	protoreflect.Enum
}

// enumValue is a flag that takes the names of a proto enum, in any letter case.
type enumValue[E protoEnum] struct{ target *E }

// AddEnumFlag gives cmd a flag that sets target by the name of one of its values.
func AddEnumFlag[E protoEnum](cmd *cobra.Command, target *E, name, usage string) {
	value := enumValue[E]{target}
	cmd.Flags().Var(value, name, usage+": "+strings.Join(value.names(), ", "))
	completeWith(cmd, name, value.names())
}

// names leaves out the zero value, which means that none was given.
func (v enumValue[E]) names() []string {
	values := (*v.target).Descriptor().Values()
	var names []string
	for i := 1; i < values.Len(); i++ {
		names = append(names, string(values.Get(i).Name()))
	}
	return names
}

func (v enumValue[E]) Set(name string) error {
	value := (*v.target).Descriptor().Values().ByName(protoreflect.Name(strings.ToUpper(name)))
	if value == nil || value.Number() == 0 {
		return fmt.Errorf("use one of %s", strings.Join(v.names(), ", "))
	}
	*v.target = E(value.Number())
	return nil
}

func (v enumValue[E]) String() string { return EnumName(*v.target) }

func (enumValue[E]) Type() string { return "string" }

// EnumName names a value. It is empty for the zero value.
func EnumName[E protoEnum](value E) string {
	if value == 0 {
		return ""
	}
	return fmt.Sprint(value)
}
