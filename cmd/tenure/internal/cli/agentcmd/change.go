package agentcmd

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func newApply() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply NAME",
		Short: "Create an agent, or replace its settings",
		Long:  "Create an agent, or replace its settings. A setting that is left out takes its default, except that the mode stays.",
		Example: `  # Let one member work at a time
  tenure agent apply sync-eu --mode single_active

  # Judge the quorum of three members
  tenure agent apply etcd-main --expected-members 3 --not-ready-after 1m

  # Share objects out, and move each only once in a rolling update
  tenure agent apply deployer --mode sharded --rebalance-delay 2m`,
	}
	var agent tenurev1.Agent
	flags := cmd.Flags()
	command.AddEnumFlag(cmd, &agent.Mode, "mode", "which members work")
	flags.Int32Var(&agent.ExpectedMembers, "expected-members", 0, "how many members it should have, for its conditions")
	notReadyAfter := flags.Duration("not-ready-after", 0, "how long a dead member is UNKNOWN before it is NOT_READY (default 5m)")
	drainTimeout := flags.Duration("drain-timeout", 0, "how long a member gets to let go or to pause (default 30s)")
	delay := flags.Duration("rebalance-delay", 0, "how long a new member of a SHARDED agent takes nothing from live members")
	grace := flags.Duration("rejoin-grace", 0, "how long the share of a member that leaves a SHARDED agent is kept for it")
	flags.StringVar(&agent.Etag, "etag", "", "fail unless this is the agent's etag")
	dryRun := flags.Bool("dry-run", false, "show the result, but store nothing")
	runOnAgent(cmd, func(ctx context.Context, client *agentclient.Client, name string) (_ *tenurev1.Agent, err error) {
		agent.Name = name
		if agent.NotReadyAfter, err = optionalDuration(cmd, "not-ready-after", *notReadyAfter); err != nil {
			return nil, err
		}
		if agent.DrainTimeout, err = optionalDuration(cmd, "drain-timeout", *drainTimeout); err != nil {
			return nil, err
		}
		if err := cmp.Or(command.RequireNotNegative("rebalance-delay", *delay), command.RequireNotNegative("rejoin-grace", *grace)); err != nil {
			return nil, err
		}
		agent.RebalanceDelay, agent.RejoinGrace = durationpb.New(*delay), durationpb.New(*grace)
		reply, err := tenurev1.NewAgentServiceClient(client.Conn()).ApplyAgent(ctx, &tenurev1.ApplyAgentRequest{Agent: &agent, ValidateOnly: *dryRun})
		return reply.GetAgent(), command.FromStub(err)
	})
	return cmd
}

// optionalDuration is nil for a flag that was not given, which leaves the default to the server.
func optionalDuration(cmd *cobra.Command, flag string, d time.Duration) (*durationpb.Duration, error) {
	if !command.Given(cmd, flag) {
		return nil, nil
	}
	return durationpb.New(d), command.RequirePositive(flag, d)
}

func newFreeze() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "freeze NAME --duration DURATION",
		Short: "Pause an agent's members for a while",
		Long:  "Pause an agent's members for a while. Their claims drain. This replaces any earlier freeze.",
		Example: `  # Stop all work during maintenance
  tenure agent freeze sync-eu --duration 30m --message upgrade

  # Let only members of priority 100 or more work
  tenure agent freeze sync-eu --duration 1h --below-priority 100`,
	}
	flags := cmd.Flags()
	duration := flags.Duration("duration", 0, "how long the freeze lasts (required)")
	below := flags.Int32("below-priority", 0, "pause only the members of a lower priority")
	message := flags.String("message", "", "why, for whoever finds the agent frozen")
	runOnAgent(cmd, func(ctx context.Context, client *agentclient.Client, name string) (*tenurev1.Agent, error) {
		if err := command.RequirePositive("duration", *duration); err != nil {
			return nil, err
		}
		freeze := agentclient.Freeze{Duration: *duration, Message: *message}
		if command.Given(cmd, "below-priority") {
			freeze.BelowPriority = below
		}
		return client.Freeze(ctx, name, freeze)
	})
	return cmd
}

func newResume() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume NAME",
		Short: "End an agent's freeze",
		Example: `  # Let the members work again
  tenure agent resume sync-eu`,
	}
	runOnAgent(cmd, func(ctx context.Context, client *agentclient.Client, name string) (*tenurev1.Agent, error) {
		return client.Resume(ctx, name)
	})
	return cmd
}

func newDelete() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete an agent that has no live members or claims",
		Example: `  # Remove an agent, and the records of its dead members
  tenure agent delete sync-eu`,
		Args: agentArgument,
	}
	etag := cmd.Flags().String("etag", "", "fail unless this is the agent's etag")
	conn := command.AddConnectionFlags(cmd)
	conn.CompleteArgument(Names)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return conn.Use(func(client *agentclient.Client) error {
			request := &tenurev1.DeleteAgentRequest{Name: args[0], Etag: *etag}
			if _, err := tenurev1.NewAgentServiceClient(client.Conn()).DeleteAgent(cmd.Context(), request); err != nil {
				return command.FromStub(err)
			}
			command.Note(cmd, "deleted agent %q", args[0])
			return nil
		})
	}
	return cmd
}
