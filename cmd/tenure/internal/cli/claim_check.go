package cli

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func newClaimCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check " + objectSyntax + " [TOKEN]",
		Short: "Check that a fencing token is current",
		Long: `Check that a live member holds an object with a token now. If not, the exit code is 3.

Without TOKEN it checks ` + tokenVariable + `, which 'tenure claim run' sets.`,
		Example: `  # May the holder of token 42 still write?
  tenure claim check Database/orders -n prod 42

  # Within 'tenure claim run', before a step that cannot be undone
  tenure claim check Database/orders -n prod`,
	}
	where, format, conn := addObjectFlags(cmd), addOutputFlag(cmd), addConnectionFlags(cmd)
	conn.completeArgument(where.names)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		object, err := where.parse(args[:min(len(args), 1)])
		if err != nil {
			return err
		}
		token, err := parseToken(cmd, args[1:])
		if err != nil {
			return err
		}
		return conn.use(func(client *agentclient.Client) error {
			valid, err := client.Check(cmd.Context(), object, token)
			if err == nil {
				err = output.NewPrinter(cmd.OutOrStdout(), *format, checkView(object, token)).One(&tenurev1.CheckTokenResponse{Valid: valid})
			}
			if err == nil && !valid {
				suggestSimilar(cmd, client, object)
				return staleTokenError{fmt.Errorf("nobody holds %s with token %d; stop working on it", object, token)}
			}
			return err
		})
	}
	return cmd
}

func parseToken(cmd *cobra.Command, args []string) (int64, error) {
	text := os.Getenv(tokenVariable)
	if len(args) > 0 {
		if err := noArgs(cmd, args[1:]); err != nil {
			return 0, err
		}
		text = args[0]
	} else if text == "" {
		return 0, usagef("give the token after the object, or in %s", tokenVariable)
	}
	token, err := strconv.ParseInt(text, 10, 64)
	if err != nil || token <= 0 {
		return 0, usagef("%q is not a token; give a whole number above zero", text)
	}
	return token, nil
}

func checkView(object api.Object, token int64) output.View[*tenurev1.CheckTokenResponse] {
	return output.View[*tenurev1.CheckTokenResponse]{
		Header: []string{"OBJECT", "TOKEN", "VALID"},
		Name:   func(*tenurev1.CheckTokenResponse) string { return objectArgument(object) },
		Row: func(r *tenurev1.CheckTokenResponse, _ time.Time) []string {
			return []string{objectArgument(object), strconv.FormatInt(token, 10), strconv.FormatBool(r.GetValid())}
		},
	}
}
