package policycmd

import (
	"cmp"
	"context"
	"crypto/rand"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// An activation takes up to activationSteps calls, each for at least minActivationStep objects.
const (
	activationSteps   = 50
	minActivationStep = 1000
)

func newActivate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "activate " + policySyntax,
		Short: "Apply a lazy policy's config to objects that wait for it",
		Example: `  # Roll the config out to ten more objects
  tenure policy activate web -n prod --limit 10`,
	}
	limit := cmd.Flags().Int64("limit", 0, "the most objects to activate (default: all)")
	id := cmd.Flags().String("request-id", "", "runs with the same ID share one --limit, which makes a retry safe (default: random)")
	format := command.AddOutputFlag(cmd)
	runOnPolicy(cmd, func(_ *command.Connection, client *agentclient.Client, name agentclient.PolicyName) error {
		// The server takes 0 for all, which a script that has counted down to it does not mean.
		if command.Given(cmd, "limit") && *limit <= 0 {
			return command.Usagef("--limit is %d; give a number above zero, or leave it out to activate all", *limit)
		}
		// With a script's unset variable for an ID, each retry would take another step.
		if command.Given(cmd, "request-id") && *id == "" {
			return command.Usagef("--request-id is empty; give an ID, or leave it out for a random one")
		}
		policy, err := client.GetPolicy(cmd.Context(), name)
		if err != nil {
			return err
		}
		requestID := cmp.Or(*id, rand.Text())
		bar := output.NewProgress(cmd.ErrOrStderr(), "Activating")
		reply, err := activate(cmd.Context(), client, policy, *limit, requestID, bar)
		bar.Erase()
		if err != nil {
			switch api.ReasonOf(err) {
			case api.ReasonNotFound, api.ReasonInvalidArgument, api.ReasonPermissionDenied, api.ReasonEtagMismatch: // a repeat would fare no better
			default:
				command.Note(cmd, "some objects may have been activated; to finish this step, repeat it with --request-id %s", requestID)
			}
			return command.FromStub(err)
		}
		return output.NewPrinter(cmd.OutOrStdout(), *format, activationView(Format(policy))).One(reply)
	})
	return cmd
}

// activate goes in steps, to show progress and to keep each call short. Calls with
// one ID share a count, so each step only raises the limit. A limit of 0 is none.
func activate(
	ctx context.Context, client *agentclient.Client, policy *tenurev1.Policy, limit int64, requestID string, bar *output.Progress,
) (*tenurev1.ActivatePolicyResponse, error) {
	within := func(n int64) int64 { return min(n, cmp.Or(limit, n)) }
	reply := &tenurev1.ActivatePolicyResponse{Remaining: policy.GetStatus().GetPending()}
	step := max(within(reply.GetRemaining())/activationSteps, minActivationStep)
	for {
		bar.Set(reply.GetActivated(), within(reply.GetActivated()+reply.GetRemaining()))
		request := &tenurev1.ActivatePolicyRequest{
			Namespace: policy.GetNamespace(), Name: policy.GetName(), Limit: within(reply.GetActivated() + step), RequestId: requestID,
		}
		var err error
		if reply, err = Service(client).ActivatePolicy(ctx, request); err != nil {
			return nil, err
		}
		if reply.GetRemaining() == 0 || reply.GetActivated() < request.GetLimit() || request.GetLimit() == limit {
			return reply, nil
		}
	}
}

func activationView(policy string) output.View[*tenurev1.ActivatePolicyResponse] {
	return output.View[*tenurev1.ActivatePolicyResponse]{
		Header: []string{"POLICY", "ACTIVATED", "REMAINING"},
		Name:   func(*tenurev1.ActivatePolicyResponse) string { return policy },
		Row: func(r *tenurev1.ActivatePolicyResponse, _ time.Time) []string {
			return []string{policy, strconv.FormatInt(r.GetActivated(), 10), strconv.FormatInt(r.GetRemaining(), 10)}
		},
	}
}
