package cli

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func newClaim() *cobra.Command {
	cmd := group("claim", "See who owns objects, hold one, or hand one over",
		newClaimList(), newClaimGet(), newClaimDescribe(), newClaimCheck(), newClaimRun(),
		newClaimTransfer(), newClaimRevoke(), newClaimCancelPreemption())
	cmd.Aliases = []string{"claims"}
	return cmd
}

var claimView = output.View[*tenurev1.Claim]{
	Noun:   "claim",
	Plural: "claims",
	Header: []string{"CLUSTER", "NAMESPACE", "OBJECT", "STATE", "AGENT", "MEMBER", "TOKEN", "SUCCESSOR", "REASON", "AGE", "POLICY", "PENDING"},
	Name:   claimName,
	Row: func(c *tenurev1.Claim, now time.Time) []string {
		var token, age, pending string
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
			object.Cluster, object.Namespace, claimName(c), enumName(c.GetState()),
			c.GetAgent(), c.GetMemberName(), token, c.GetSuccessor().GetAgent(), enumName(c.GetReason()), age,
			policyArgument(c.GetPolicy()), pending,
		}
	},
}

func claimName(c *tenurev1.Claim) string { return objectArgument(api.ObjectFromProto(c.GetObject())) }

func newClaimGet() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get " + objectSyntax,
		Short: "Show who owns an object",
		Example: `  # Who owns this deployment?
  tenure claim get Deployment.apps/web -n prod

  # Show the whole claim, with its history
  tenure claim get ConfigMap/web -n prod --cluster west -o yaml

  # Follow it from owner to owner
  tenure claim get ConfigMap/web -n prod -w`,
	}
	watch, format := addWatchFlag(cmd), addOutputFlag(cmd)
	runOnObject(cmd, func(client *agentclient.Client, object api.Object) error {
		claim, err := client.GetClaim(cmd.Context(), object)
		if err != nil {
			return err
		}
		suggestIfUnknown(cmd, client, claim)
		if *watch {
			return printWatch(cmd, *format, claimView, eventsOfClaim(client, claim))
		}
		return output.NewPrinter(cmd.OutOrStdout(), *format, claimView).One(claim)
	})
	return cmd
}

// eventsOfClaim follows one object. A watch leaves out a FREE claim, so that is shown as it was read.
func eventsOfClaim(client *agentclient.Client, claim *tenurev1.Claim) eventSource[*tenurev1.Claim] {
	object := api.ObjectFromProto(claim.GetObject()).Canonical()
	similar := claimEvents(client, agentclient.ClaimFilter{
		Cluster: object.Cluster, Group: cmp.Or(object.Group, api.CoreGroup), Kind: object.Kind, Namespace: object.Namespace, NameContains: object.Name,
	})
	return func(ctx context.Context, show showEvent[*tenurev1.Claim]) error {
		if claim.GetState() == tenurev1.Claim_FREE {
			if err := show(agentclient.Changed, claim); err != nil {
				return err
			}
		}
		return similar.where(func(c *tenurev1.Claim) bool { return api.ObjectFromProto(c.GetObject()).Canonical() == object })(ctx, show)
	}
}
