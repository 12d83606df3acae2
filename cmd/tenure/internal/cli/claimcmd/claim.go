// Package claimcmd is "tenure claim" and "tenure explain", which say who owns
// an object and why, and hand it over. Package runcmd has "tenure claim run".
package claimcmd

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/policycmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/runcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// New returns the command "tenure claim".
func New() *cobra.Command {
	cmd := command.Group("claim", "See who owns objects, hold one, or hand one over",
		newList(), newGet(), newDescribe(), newCheck(), runcmd.New(),
		newTransfer(), newRevoke(), newCancelPreemption())
	cmd.Aliases = []string{"claims"}
	return cmd
}

// View says how a claim is printed.
var View = output.View[*tenurev1.Claim]{
	Noun:     "claim",
	Plural:   "claims",
	Header:   []string{"CLUSTER", "NAMESPACE", "OBJECT", "STATE", "AGENT", "MEMBER", "TOKEN", "SUCCESSOR", "REASON", "AGE", "POLICY", "PENDING"},
	Optional: []string{"ASPECT", "SHARD-KEY", "WEIGHT", "SLOT", "WAITERS", "SLOTS-TAKEN"},
	Name:     claimName,
	Row: func(c *tenurev1.Claim, now time.Time) []string {
		var token, age, pending, weight string
		if c.GetWeight() > 1 {
			weight = fmt.Sprint(c.GetWeight())
		}
		if c.GetPolicy() != nil {
			pending = strconv.FormatBool(c.GetPending())
		}
		if c.GetToken() != 0 {
			token = strconv.FormatInt(c.GetToken(), 10)
		}
		// A drain enters the history only when it ends, so until then its age is not known.
		if history := c.GetHistory(); len(history) > 0 && c.GetState() != tenurev1.Claim_DRAINING {
			age = output.Age(history[len(history)-1].GetTime(), now)
		}
		object := api.ObjectFromProto(c.GetObject()).Canonical()
		return []string{
			object.Cluster, object.Namespace, claimName(c), command.EnumName(c.GetState()),
			c.GetAgent(), c.GetMemberName(), token, c.GetSuccessor().GetAgent(), command.EnumName(c.GetReason()), age,
			policycmd.Format(c.GetPolicy()), pending, object.Aspect, c.GetShardKey(), weight, unlessZero(object.Slot), unlessZero(c.GetWaiterCount()),
			unlessZero(c.GetSlotsTaken()),
		}
	},
}

func unlessZero(n int32) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

func claimName(c *tenurev1.Claim) string { return objectarg.Format(api.ObjectFromProto(c.GetObject())) }

func newGet() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get " + objectarg.Syntax,
		Short: "Show who owns an object",
		Example: `  # Who owns this deployment?
  tenure claim get Deployment.apps/web -n prod

  # Show the whole claim, with its history
  tenure claim get ConfigMap/web -n prod --cluster west -o yaml

  # Follow it from owner to owner
  tenure claim get ConfigMap/web -n prod -w`,
	}
	watch := command.AddWatchFlag(cmd)
	format := command.AddOutputFlag(cmd)
	objectarg.AddFlagsWithSlot(cmd).RunOn(cmd, func(client *agentclient.Client, object api.Object) error {
		claim, err := client.GetClaim(cmd.Context(), object)
		if err != nil {
			return err
		}
		objectarg.SuggestIfUnknown(cmd, client, claim)
		if *watch {
			return command.PrintWatch(cmd, *format, View, eventsOfClaim(client, claim))
		}
		return output.NewPrinter(cmd.OutOrStdout(), *format, View).One(claim)
	})
	return cmd
}

// eventsOfClaim follows one object. A watch leaves out a FREE claim, so that is shown as it was read.
func eventsOfClaim(client *agentclient.Client, claim *tenurev1.Claim) command.EventSource[*tenurev1.Claim] {
	object := api.ObjectFromProto(claim.GetObject()).Canonical()
	similar := claimEvents(client, agentclient.ClaimFilter{
		Cluster: object.Cluster, Group: cmp.Or(object.Group, api.CoreGroup), Kind: object.Kind, Namespace: object.Namespace, NameContains: object.Name,
	})
	return func(ctx context.Context, show command.ShowEvent[*tenurev1.Claim]) error {
		if claim.GetState() == tenurev1.Claim_FREE {
			if err := show(agentclient.Changed, claim); err != nil {
				return err
			}
		}
		return similar.Where(func(c *tenurev1.Claim) bool { return api.ObjectFromProto(c.GetObject()).Canonical() == object })(ctx, show)
	}
}
