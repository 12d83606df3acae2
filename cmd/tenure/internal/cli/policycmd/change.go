package policycmd

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

var changeView = output.View[*tenurev1.ObjectChange]{
	Plural: "changes",
	Header: []string{"CLUSTER", "NAMESPACE", "OBJECT", "OLD-AGENT", "NEW-AGENT", "OLD-POLICY", "NEW-POLICY", "CONFIG"},
	Name:   func(c *tenurev1.ObjectChange) string { return objectarg.Format(api.ObjectFromProto(c.GetObject())) },
	Row: func(c *tenurev1.ObjectChange, _ time.Time) []string {
		object := api.ObjectFromProto(c.GetObject())
		before, after := c.GetBefore(), c.GetAfter()
		config := "changed"
		if proto.Equal(before.GetConfig(), after.GetConfig()) {
			config = "same"
		}
		return []string{
			object.Canonical().Cluster, object.Namespace, objectarg.Format(object), before.GetAgent(), after.GetAgent(),
			Format(before.GetPolicy()), Format(after.GetPolicy()), config,
		}
	},
}

// changeReply is the answer to an apply or a delete.
type changeReply interface {
	GetChanges() []*tenurev1.ObjectChange
	GetChangeCount() int64
	GetSettled() bool
}

// PrintChanges lists the objects that an apply or a delete changes, and sums them up.
func PrintChanges(cmd *cobra.Command, format output.Format, reply changeReply, dryRun bool) error {
	shown, err := output.NewPrinter(cmd.OutOrStdout(), format, changeView).List(command.ItemsOf(reply.GetChanges()))
	if err != nil {
		return err
	}
	summary := fmt.Sprintf("objects that change owner or config: %d", reply.GetChangeCount())
	if dryRun {
		summary = fmt.Sprintf("objects that would change owner or config: %d", reply.GetChangeCount())
	}
	if int64(shown) < reply.GetChangeCount() {
		summary += fmt.Sprintf(" (the first %d are shown)", shown)
	}
	if !dryRun && !reply.GetSettled() {
		summary += "; the server is still working through them"
	}
	command.Note(cmd, "%s", summary)
	return nil
}

func newDelete() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete " + policySyntax,
		Short: "Delete a policy, and match its objects again",
		Example: `  # Who would get this policy's objects?
  tenure policy delete web -n prod --dry-run`,
	}
	var options agentclient.DeletePolicyOptions
	cmd.Flags().StringVar(&options.Etag, "etag", "", "fail unless this is the policy's etag")
	cmd.Flags().BoolVar(&options.ValidateOnly, "dry-run", false, "show what would change, but store nothing")
	format := command.AddOutputFlag(cmd)
	runOnPolicy(cmd, func(_ *command.Connection, client *agentclient.Client, policy agentclient.PolicyName) error {
		reply, err := client.DeletePolicy(cmd.Context(), policy, options)
		if err != nil {
			return err
		}
		if !options.ValidateOnly {
			command.Note(cmd, "deleted policy %q", Format(policy.Proto()))
		}
		return PrintChanges(cmd, *format, reply, options.ValidateOnly)
	})
	return cmd
}
