// Package agentcmd is "tenure agent", which shows, changes, freezes and deletes agents.
package agentcmd

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/manifest"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// New returns the command "tenure agent".
func New() *cobra.Command {
	cmd := command.Group("agent", "Manage the durable names that own objects",
		newList(), newGet(), newApply(), newFreeze(), newResume(), newDelete())
	cmd.Aliases = []string{"agents"}
	return cmd
}

var agentView = output.View[*tenurev1.Agent]{
	Kind:     manifest.KindAgent,
	Noun:     "agent",
	Plural:   "agents",
	Header:   []string{"NAME", "MODE", "LIVE-MEMBERS", "QUORATE", "ALL-READY", "ID-MISMATCH", "AGE", "FROZEN"},
	Optional: []string{"REBALANCE-DELAY", "REJOIN-GRACE", "SET"},
	Name:     (*tenurev1.Agent).GetName,
	Row: func(a *tenurev1.Agent, now time.Time) []string {
		live := strconv.Itoa(int(a.GetLiveMembers()))
		if expected := a.GetExpectedMembers(); expected > 0 {
			live += fmt.Sprintf("/%d", expected)
		}
		status := map[string]string{}
		for _, condition := range a.GetConditions() {
			status[condition.GetType()] = condition.GetStatus()
		}
		return []string{
			a.GetName(), command.EnumName(a.GetMode()), live, status["Quorate"], status["AllMembersReady"], status["ClusterIDMismatch"],
			output.Age(a.GetCreateTime(), now), describeFreeze(a.GetFreeze(), now), describeWait(a.GetRebalanceDelay()), describeWait(a.GetRejoinGrace()), a.GetSet(),
		}
	},
}

func describeWait(d *durationpb.Duration) string {
	if d == nil {
		return ""
	}
	return d.AsDuration().String()
}

func describeFreeze(freeze *tenurev1.Agent_Freeze, now time.Time) string {
	if freeze == nil {
		return ""
	}
	var text strings.Builder
	text.WriteString(output.Left(freeze.GetEndTime(), now))
	if freeze.BelowPriority != nil {
		fmt.Fprintf(&text, ", below priority %d", freeze.GetBelowPriority())
	}
	if freeze.GetMessage() != "" {
		text.WriteString(": " + freeze.GetMessage())
	}
	return text.String()
}

// agentArgument checks that a command's one argument names an agent.
func agentArgument(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return command.Usagef("name the agent; 'tenure agent list' shows them")
	}
	if len(args) > 1 {
		return command.Usagef("unexpected argument %q; name one agent", args[1])
	}
	return api.ValidateAgentName("the agent's name", args[0])
}

// runOnAgent makes cmd take an agent's name, call act with it, and print the agent that comes back.
func runOnAgent(cmd *cobra.Command, act func(ctx context.Context, client *agentclient.Client, name string) (*tenurev1.Agent, error)) {
	format := command.AddOutputFlag(cmd)
	conn := command.AddConnectionFlags(cmd)
	cmd.Args = agentArgument
	conn.CompleteArgument(Names)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return conn.Use(func(client *agentclient.Client) error {
			agent, err := act(cmd.Context(), client, args[0])
			if err != nil {
				return err
			}
			return output.NewPrinter(cmd.OutOrStdout(), *format, agentView).One(agent)
		})
	}
}

func newList() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List or watch agents",
		Example: `  # Which agents are there, and how many members has each?
  tenure agent list

  # Follow their conditions
  tenure agent list -w`,
		Args: command.NoArgs,
	}
	watch := command.AddWatchFlag(cmd)
	format := command.AddOutputFlag(cmd)
	conn := command.AddConnectionFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return conn.Use(func(client *agentclient.Client) error {
			if *watch {
				return command.PrintWatch(cmd, *format, agentView, command.PolledEvents(conn, agentView.Name, client.ListAgents))
			}
			return command.PrintList(cmd, *format, agentView, client.ListAgents(cmd.Context()))
		})
	}
	return cmd
}

func newGet() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get NAME",
		Short: "Show an agent",
		Example: `  # Show an agent's settings, and the reasons for its conditions
  tenure agent get etcd-main -o yaml

  # Follow it through a rollout
  tenure agent get etcd-main -w`,
		Args: agentArgument,
	}
	watch := command.AddWatchFlag(cmd)
	format := command.AddOutputFlag(cmd)
	conn := command.AddConnectionFlags(cmd)
	conn.CompleteArgument(Names)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return conn.Use(func(client *agentclient.Client) error {
			return command.PrintOrFollow(conn, *watch, *format, agentView, func(ctx context.Context) (*tenurev1.Agent, error) {
				return client.GetAgent(ctx, args[0])
			})
		})
	}
	return cmd
}

// Names completes the name of an agent.
func Names(ctx context.Context, client *agentclient.Client, _ string) iter.Seq[string] {
	return command.NamesOf(client.ListAgents(ctx), agentView.Name)
}
