// Package objectcmd is "tenure object", which tells the server that an object exists or is gone.
package objectcmd

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/claimcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
)

// New returns the command "tenure object".
func New() *cobra.Command {
	cmd := command.Group("object", "Say which objects exist, for policies to match", newReport(), newForget())
	cmd.Aliases = []string{"objects"}
	return cmd
}

// The flag is not --version, whose variable many scripts set to the release that they install.
const objectVersionFlag = "object-version"

func newReport() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report " + objectarg.Syntax,
		Short: "Say that an object exists",
		Long:  "Say that an object exists, and show the owner that policies give it. This replaces what was reported before.",
		Example: `  # Let policies match a database
  tenure object report Database/orders -n prod --label tier=gold --label team=shop`,
	}
	var facts agentclient.Facts
	flags := cmd.Flags()
	pairs := flags.StringArray("label", nil, "a label, as KEY=VALUE; may be repeated")
	flags.StringVar(&facts.UID, "uid", "", "tells the object from an earlier one of its name")
	flags.Int64Var(&facts.Version, objectVersionFlag, 0, "rises with each change; a report with a lower one is ignored")
	flags.StringVar(&facts.Fingerprint, "fingerprint", "", "changes when a user changes the object, which activates a lazy policy")
	created := flags.String("create-time", "", "when the object was created, as in 2026-01-02T15:04:05Z")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if *created != "" {
			if facts.CreateTime, err = time.Parse(time.RFC3339, *created); err != nil {
				return command.Usagef("--create-time %q is not a time; write it as in 2026-01-02T15:04:05Z", *created)
			}
		}
		facts.Labels, err = parseLabels(*pairs)
		return err
	}
	runReport(cmd, func(client *agentclient.Client, object api.Object) error {
		facts.Object = object
		return client.ReportObjects(cmd.Context(), []agentclient.Facts{facts})
	}, true)
	return cmd
}

func parseLabels(pairs []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, command.Usagef("--label %q is not a label; write KEY=VALUE", pair)
		}
		if _, repeated := labels[key]; repeated {
			return nil, command.Usagef("--label gives %q twice; give each key once", key)
		}
		labels[key] = value
	}
	return labels, nil
}

func newForget() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forget " + objectarg.Syntax,
		Short: "Say that an object is gone",
		Long:  "Say that an object is gone. That ends a policy's claim and config, but not a direct claim.",
		Example: `  # Take a deleted database from its policy's agent
  tenure object forget Database/orders -n prod`,
	}
	var gone agentclient.Gone
	cmd.Flags().StringVar(&gone.UID, "uid", "", "leave the object alone unless it has this uid")
	cmd.Flags().Int64Var(&gone.Version, objectVersionFlag, 0, "the object's last version; a later report with a lower one is ignored")
	runReport(cmd, func(client *agentclient.Client, object api.Object) error {
		gone.Object = object
		return client.ForgetObjects(cmd.Context(), []agentclient.Gone{gone})
	}, false)
	return cmd
}

// runReport makes cmd take an object, send word of whether it exists, and print its claim.
func runReport(cmd *cobra.Command, send func(*agentclient.Client, api.Object) error, exists bool) {
	format := command.AddOutputFlag(cmd)
	objectarg.RunOn(cmd, func(client *agentclient.Client, object api.Object) error {
		lookalikes, err := objectarg.FindLookalikes(cmd.Context(), client, object)
		if err != nil {
			return err
		}
		objectarg.NoteSimilar(cmd, lookalikes)
		if err := send(client, object); err != nil {
			return err
		}
		claim, err := client.GetClaim(cmd.Context(), object)
		if err != nil {
			return err
		}
		if claim.GetReported() != exists {
			command.Note(cmd, "that changed nothing, since the server knows %s with another --uid or a higher --%s", object, objectVersionFlag)
		}
		return output.NewPrinter(cmd.OutOrStdout(), *format, claimcmd.View).One(claim)
	})
}
