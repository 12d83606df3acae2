// Package conflictcmd is "tenure conflict", which lists who was refused which object.
package conflictcmd

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/agentcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// New returns the command "tenure conflict".
func New() *cobra.Command {
	cmd := command.Group("conflict", "See which agents want the same objects", newList())
	cmd.Aliases = []string{"conflicts"}
	return cmd
}

var conflictView = output.View[*tenurev1.Conflict]{
	Noun:     "conflict",
	Plural:   "conflicts",
	Header:   []string{"CLUSTER", "NAMESPACE", "OBJECT", "OWNER", "REFUSED", "REASON", "COUNT", "LAST"},
	Optional: []string{"ASPECT"},
	Name:     func(c *tenurev1.Conflict) string { return objectarg.Format(api.ObjectFromProto(c.GetObject())) },
	Row: func(c *tenurev1.Conflict, now time.Time) []string {
		object := api.ObjectFromProto(c.GetObject())
		return []string{
			object.Canonical().Cluster, object.Namespace, objectarg.Format(object), c.GetOwner(), c.GetRefusedAgent(),
			c.GetReason(), strconv.FormatInt(c.GetCount(), 10), output.Age(c.GetLastTime(), now), object.Aspect,
		}
	},
}

func newList() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [" + objectarg.Syntax + "]",
		Short: "List who was refused what, by whom, and how often",
		Long:  "List who was refused what, by whom, and how often, the most frequent first. A refusal shows within a few seconds, and for an hour.",
		Example: `  # Who is fighting with this agent?
  tenure conflict list --agent sync-eu

  # Who is fighting over this object?
  tenure conflict list Deployment.apps/web -n prod

  # Follow the refusals
  tenure conflict list -w`,
	}
	var filter agentclient.ConflictFilter
	cmd.Flags().StringVar(&filter.Agent, "agent", "", "only conflicts in which this agent is the owner or was refused")
	where := objectarg.AddFlags(cmd)
	watch := command.AddWatchFlag(cmd)
	format := command.AddOutputFlag(cmd)
	conn := command.AddConnectionFlags(cmd)
	conn.CompleteFlag("agent", agentcmd.Names)
	conn.CompleteArgument(where.Names)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) > 0 || cmd.Flag("namespace").Changed || cmd.Flag("cluster").Changed || cmd.Flag("aspect").Changed {
			if filter.Object, err = where.Parse(args); err != nil {
				return err
			}
		}
		return conn.Use(func(client *agentclient.Client) error {
			if filter.Object != (api.Object{}) {
				reply, err := client.Explain(cmd.Context(), filter.Object)
				if err != nil {
					return err
				}
				objectarg.NoteSimilar(cmd, reply.GetSimilar())
			}
			list := func(ctx context.Context) iter.Seq2[*tenurev1.Conflict, error] {
				return client.ListConflicts(ctx, filter)
			}
			if *watch {
				return command.PrintWatch(cmd, *format, conflictView, command.PolledEvents(conn, keyOfConflict, list))
			}
			conflicts, err := command.Collect(list(cmd.Context()))
			if err != nil {
				return err
			}
			slices.SortStableFunc(conflicts, func(a, b *tenurev1.Conflict) int { return cmp.Compare(b.GetCount(), a.GetCount()) })
			return command.PrintList(cmd, *format, conflictView, command.ItemsOf(conflicts))
		})
	}
	return cmd
}

type conflictKey struct {
	object                 api.Object
	owner, refused, reason string
}

func keyOfConflict(c *tenurev1.Conflict) conflictKey {
	return conflictKey{api.ObjectFromProto(c.GetObject()).Canonical(), c.GetOwner(), c.GetRefusedAgent(), c.GetReason()}
}
