package claimcmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func newCancelPreemption() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel-preemption " + objectarg.Syntax,
		Short: "Withdraw a member's request to take an object",
		Long: `Withdraw the request of the member that is preempting a claim.

The drain goes on, since the holder may have stopped already. A member that still
wants the object can ask again; to keep it from that, freeze its agent.`,
		Example: `  # Keep an object from going to a preemptor that is stuck
  tenure claim cancel-preemption Database/orders -n prod`,
	}
	format := command.AddOutputFlag(cmd)
	objectarg.RunOn(cmd, func(client *agentclient.Client, object api.Object) error {
		claim, err := client.GetClaim(cmd.Context(), object)
		if err != nil {
			return err
		}
		objectarg.SuggestIfUnknown(cmd, client, claim)
		preemptor := claim.GetSuccessor()
		if claim.GetReason() != tenurev1.Claim_PREEMPTED || preemptor.GetMemberUid() == "" {
			return fmt.Errorf("nobody is preempting %s; 'tenure claim describe' shows what became of it", object)
		}
		request := &tenurev1.CancelPreemptionRequest{MemberUid: preemptor.GetMemberUid(), Object: object.Proto()}
		reply, err := tenurev1.NewClaimServiceClient(client.Conn()).CancelPreemption(cmd.Context(), request)
		if err != nil {
			return command.FromStub(err)
		}
		if reply.GetClaim().GetMemberUid() == preemptor.GetMemberUid() {
			return fmt.Errorf("agent %q has got %s meanwhile; take it back with 'tenure claim transfer'", preemptor.GetAgent(), object)
		}
		return output.NewPrinter(cmd.OutOrStdout(), *format, View).One(reply.GetClaim())
	})
	return cmd
}
