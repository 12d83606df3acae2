package claimcmd

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/runcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func newCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check " + objectarg.Syntax + " [TOKEN]",
		Short: "Check that a fencing token is current",
		Long: `Check that a live member holds an object with a token now. If not, the exit code is 3.

Without TOKEN it checks ` + runcmd.TokenVariable + `, which 'tenure claim run' sets, on the slot in ` + runcmd.SlotVariable + `.`,
		Example: `  # May the holder of token 42 still write?
  tenure claim check Database/orders -n prod 42

  # Within 'tenure claim run', before a step that cannot be undone
  tenure claim check Database/orders -n prod`,
	}
	where := objectarg.AddFlagsWithSlot(cmd)
	format := command.AddOutputFlag(cmd)
	conn := command.AddConnectionFlags(cmd)
	conn.CompleteArgument(where.Names)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 && where.Slot == 0 {
			slot, _ := strconv.ParseInt(os.Getenv(runcmd.SlotVariable), 10, 32) // It is empty unless the token is a slot's.
			where.Slot = int32(slot)
		}
		object, err := where.Parse(args[:min(len(args), 1)])
		if err != nil {
			return err
		}
		token, err := parseToken(cmd, args[1:])
		if err != nil {
			return err
		}
		return conn.Use(func(client *agentclient.Client) error {
			valid, err := client.Check(cmd.Context(), object, token)
			if err == nil {
				err = output.NewPrinter(cmd.OutOrStdout(), *format, checkView(object, token)).One(&tenurev1.CheckTokenResponse{Valid: valid})
			}
			if err == nil && !valid {
				objectarg.SuggestSimilar(cmd, client, object)
				// A script must be able to tell this answer from a failure to get one.
				return command.WithExitCode(command.ExitRefused, fmt.Errorf("nobody holds %s with token %d; stop working on it", object, token))
			}
			return err
		})
	}
	return cmd
}

func parseToken(cmd *cobra.Command, args []string) (int64, error) {
	text := os.Getenv(runcmd.TokenVariable)
	if len(args) > 0 {
		if err := command.NoArgs(cmd, args[1:]); err != nil {
			return 0, err
		}
		text = args[0]
	} else if text == "" {
		return 0, command.Usagef("give the token after the object, or in %s", runcmd.TokenVariable)
	}
	token, err := strconv.ParseInt(text, 10, 64)
	if err != nil || token <= 0 {
		return 0, command.Usagef("%q is not a token; give a whole number above zero", text)
	}
	return token, nil
}

func checkView(object api.Object, token int64) output.View[*tenurev1.CheckTokenResponse] {
	return output.View[*tenurev1.CheckTokenResponse]{
		Header: []string{"OBJECT", "TOKEN", "VALID"},
		Name:   func(*tenurev1.CheckTokenResponse) string { return objectarg.Format(object) },
		Row: func(r *tenurev1.CheckTokenResponse, _ time.Time) []string {
			return []string{objectarg.Format(object), strconv.FormatInt(token, 10), strconv.FormatBool(r.GetValid())}
		},
	}
}
