package cli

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
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func newConflict() *cobra.Command {
	cmd := group("conflict", "See which agents want the same objects", newConflictList())
	cmd.Aliases = []string{"conflicts"}
	return cmd
}

var conflictView = output.View[*tenurev1.Conflict]{
	Noun:   "conflict",
	Plural: "conflicts",
	Header: []string{"CLUSTER", "NAMESPACE", "OBJECT", "OWNER", "REFUSED", "REASON", "COUNT", "LAST"},
	Name:   func(c *tenurev1.Conflict) string { return objectArgument(api.ObjectFromProto(c.GetObject())) },
	Row: func(c *tenurev1.Conflict, now time.Time) []string {
		object := api.ObjectFromProto(c.GetObject())
		return []string{
			object.Canonical().Cluster, object.Namespace, objectArgument(object), c.GetOwner(), c.GetRefusedAgent(),
			c.GetReason(), strconv.FormatInt(c.GetCount(), 10), output.Age(c.GetLastTime(), now),
		}
	},
}

func newConflictList() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [" + objectSyntax + "]",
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
	where, watch, format, conn := addObjectFlags(cmd), addWatchFlag(cmd), addOutputFlag(cmd), addConnectionFlags(cmd)
	conn.completeFlag("agent", agentNames)
	conn.completeArgument(where.names)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) > 0 || cmd.Flag("namespace").Changed || cmd.Flag("cluster").Changed {
			if filter.Object, err = where.parse(args); err != nil {
				return err
			}
		}
		return conn.use(func(client *agentclient.Client) error {
			if filter.Object != (api.Object{}) {
				reply, err := client.Explain(cmd.Context(), filter.Object)
				if err != nil {
					return err
				}
				noteSimilar(cmd, reply.GetSimilar())
			}
			list := func(ctx context.Context) iter.Seq2[*tenurev1.Conflict, error] {
				return client.ListConflicts(ctx, filter)
			}
			if *watch {
				return printWatch(cmd, *format, conflictView, polledEvents(conn, keyOfConflict, list))
			}
			conflicts, err := collect(list(cmd.Context()))
			if err != nil {
				return err
			}
			slices.SortStableFunc(conflicts, func(a, b *tenurev1.Conflict) int { return cmp.Compare(b.GetCount(), a.GetCount()) })
			return printList(cmd, *format, conflictView, itemsOf(conflicts))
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
