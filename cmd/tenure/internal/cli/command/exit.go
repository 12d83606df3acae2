package command

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/api"
)

// The exit codes.
const (
	ExitSuccess = 0
	ExitFailure = 1
	ExitUsage   = 2
	ExitRefused = 3 // someone else owns the object, or a token is not current
)

// codedError is an error that chooses its own exit code.
type codedError struct {
	error
	code int
}

// WithExitCode makes err end the process with code, whatever its reason is.
func WithExitCode(code int, err error) error { return codedError{err, code} }

// UsageError marks err as a mistake on the command line.
func UsageError(err error) error { return WithExitCode(ExitUsage, err) }

// Usagef describes a mistake on the command line.
func Usagef(format string, args ...any) error { return UsageError(fmt.Errorf(format, args...)) }

// ExitError ends the process with a code and no message.
type ExitError int

func (c ExitError) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// Report prints what cmd failed with, and returns the exit code for it.
func Report(cmd *cobra.Command, err error) int {
	if err == nil {
		return ExitSuccess
	}
	if code, ok := errors.AsType[ExitError](err); ok {
		return int(code)
	}
	code := ExitCode(err)
	Note(cmd, "%v", err)
	if code == ExitUsage {
		cmd.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return code
}

// ExitCode returns the exit code for a failure.
func ExitCode(err error) int {
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.code
	}
	switch api.ReasonOf(err) {
	case api.ReasonInvalidArgument, api.ReasonLimitExceeded:
		return ExitUsage
	case api.ReasonClaimHeld, api.ReasonClaimDraining, api.ReasonNotAssigned, api.ReasonSourceConflict, api.ReasonPolicyOwned:
		return ExitRefused
	default:
		return ExitFailure
	}
}
