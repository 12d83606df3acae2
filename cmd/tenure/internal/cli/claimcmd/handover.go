package claimcmd

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/agentcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/membercmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// drainPoll paces the reads of one draining claim. A watch cannot be narrowed to one object.
const drainPoll = 200 * time.Millisecond

func newTransfer() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "transfer " + objectarg.Syntax + " --to AGENT[/MEMBER]",
		Short: "Give a claim to an agent",
		Long:  "Give a claim to an existing agent, as a sticky claim. A live holder drains first.",
		Example: `  # Move an object to another agent, and wait for its holder to let go
  tenure claim transfer ConfigMap/web -n prod --to sync-us --wait 1m

  # Hand it straight to one member
  tenure claim transfer ConfigMap/web -n prod --to sync-us/pod-2`,
	}
	to := cmd.Flags().String("to", "", "the next owner, as AGENT, or the next holder, as AGENT/MEMBER (required)")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		agent, _, _ := strings.Cut(*to, "/")
		return api.ValidateAgentName("--to", agent)
	}
	conn := runHandover(cmd, func(ctx context.Context, client *agentclient.Client, object api.Object, etag string) (*tenurev1.Claim, error) {
		agent, name, toMember := strings.Cut(*to, "/")
		successor := agentclient.Successor{Agent: agent}
		if toMember {
			member, err := membercmd.FindByName(ctx, client, agent, name)
			if err != nil {
				return nil, err
			}
			successor.MemberUID = member.GetUid()
		}
		return client.Transfer(ctx, object, etag, successor)
	})
	conn.CompleteFlag("to", successorNames)
	return cmd
}

func newRevoke() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke " + objectarg.Syntax,
		Short: "Free a claim",
		Long:  "Free a claim, whoever owns it. A live holder drains first.",
		Example: `  # Free an object that a retired agent still owns
  tenure claim revoke ConfigMap/web -n prod`,
	}
	runHandover(cmd, func(ctx context.Context, client *agentclient.Client, object api.Object, etag string) (*tenurev1.Claim, error) {
		return client.Revoke(ctx, object, etag)
	})
	return cmd
}

// handover asks the server to take an object from its owner.
type handover func(ctx context.Context, client *agentclient.Client, object api.Object, etag string) (*tenurev1.Claim, error)

// runHandover makes cmd take an object, start a handover, and print the claim.
func runHandover(cmd *cobra.Command, start handover) *command.Connection {
	where := objectarg.AddFlagsWithSlot(cmd)
	format := command.AddOutputFlag(cmd)
	conn := command.AddConnectionFlags(cmd)
	etag := cmd.Flags().String("etag", "", "fail unless this is the claim's etag (default: the one that it has now)")
	wait := cmd.Flags().Duration("wait", 0, "how long to wait for the drain to end")
	conn.CompleteArgument(where.Names)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		object, err := where.Parse(args)
		if err != nil {
			return err
		}
		if err := command.RequireNotNegative("wait", *wait); err != nil {
			return err
		}
		return conn.Use(func(client *agentclient.Client) error {
			claim, err := start.guarded(cmd.Context(), client, object, *etag)
			if err != nil {
				if !errors.Is(err, agentclient.ErrUnavailable) {
					objectarg.SuggestSimilar(cmd, client, object)
				}
				return err
			}
			if *wait > 0 {
				if claim, err = awaitDrain(cmd.Context(), client, claim, *wait); err != nil {
					return err
				}
			}
			return output.NewPrinter(cmd.OutOrStdout(), *format, View).One(claim)
		})
	}
	return conn
}

// guarded reads the etag if there is none. It never tries again, since the claim may be someone else's by then.
func (h handover) guarded(ctx context.Context, client *agentclient.Client, object api.Object, etag string) (*tenurev1.Claim, error) {
	if etag == "" {
		claim, err := client.GetClaim(ctx, object)
		if err != nil {
			return nil, err
		}
		if claim.GetState() == tenurev1.Claim_FREE {
			return nil, fmt.Errorf("nobody owns %s; check its name, --namespace, --cluster, --aspect and --slot against 'tenure claim list'", object)
		}
		etag = claim.GetEtag()
	}
	return h(ctx, client, object, etag)
}

// awaitDrain returns the claim once the hold that is draining has ended. A later holder's drain is another matter.
func awaitDrain(ctx context.Context, client *agentclient.Client, claim *tenurev1.Claim, wait time.Duration) (_ *tenurev1.Claim, err error) {
	object, token := api.ObjectFromProto(claim.GetObject()), claim.GetToken()
	for until := time.Now().Add(wait); claim.GetState() == tenurev1.Claim_DRAINING && claim.GetToken() == token; {
		left := time.Until(until)
		if left <= 0 {
			return nil, fmt.Errorf("member %q still holds %s after the --wait of %s; the drain goes on, and times out at about %s",
				claim.GetMemberName(), object, wait, claim.GetDrainDeadline().AsTime().Format(time.RFC3339))
		}
		time.Sleep(min(drainPoll, left))
		if claim, err = client.GetClaim(ctx, object); err != nil {
			return nil, err
		}
	}
	return claim, nil
}

func successorNames(ctx context.Context, client *agentclient.Client, typed string) iter.Seq[string] {
	if strings.Contains(typed, "/") {
		return membercmd.Names(ctx, client, typed)
	}
	return agentcmd.Names(ctx, client, typed)
}
