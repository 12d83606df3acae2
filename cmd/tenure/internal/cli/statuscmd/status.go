// Package statuscmd is "tenure status", which sums up claims, agents and the store.
package statuscmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/agentcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// New returns the command "tenure status".
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [AGENT...]",
		Short: "Sum up claims, agents and the store, and say what is wrong",
		Long: `Sum up claims, agents and the store, and say what is wrong.

It lists up to 100 agents, those with a problem first. Agents that are named are
shown with their members, the count and the weight of the claims that each
holds, and any rebalance delay or rejoin grace that is running.`,
		Example: `  # Is anything wrong?
  tenure status

  # Is this agent alive, and is its work spread evenly?
  tenure status sync-eu

  # Follow a failover
  tenure status -w`,
		Args: func(_ *cobra.Command, args []string) error {
			for _, name := range args {
				if err := api.ValidateAgentName("the agent's name", name); err != nil {
					return err
				}
			}
			return nil
		},
	}
	watch := command.AddWatchFlag(cmd)
	format := command.AddOutputFlag(cmd)
	conn := command.AddConnectionFlags(cmd)
	cmd.ValidArgsFunction = conn.Completion(agentcmd.Names)
	cmd.RunE = func(cmd *cobra.Command, agents []string) error {
		return conn.Use(func(client *agentclient.Client) error {
			s, err := readSummary(cmd.Context(), client, agents)
			if err != nil {
				return err
			}
			for _, name := range agents {
				if !slices.ContainsFunc(s.GetAgents(), func(a *tenurev1.AgentStatus) bool { return a.GetName() == name }) {
					return fmt.Errorf("there is no agent %q; 'tenure agent list' shows them", name)
				}
			}
			if *watch {
				return followStatus(cmd, conn, client, *format, agents)
			}
			return s.print(cmd, *format, false)
		})
	}
	return cmd
}

// summary is the status, with the members of the agents that were named.
type summary struct {
	*tenurev1.Status
	named   bool
	members []*tenurev1.Member
}

func readSummary(ctx context.Context, client *agentclient.Client, agents []string) (s summary, err error) {
	s.named = len(agents) > 0
	s.Status, err = client.Status(ctx, agents...)
	if err != nil || !s.named {
		return s, err
	}
	for _, agent := range s.GetAgents() {
		members, err := command.Collect(client.ListMembers(ctx, agentclient.MemberFilter{Agent: agent.GetName()}))
		if err != nil {
			return s, err
		}
		s.members = append(s.members, members...)
	}
	return s, nil
}

func (s summary) print(cmd *cobra.Command, format output.Format, oneOfMany bool) (err error) {
	out := cmd.OutOrStdout()
	printer := output.NewPrinter(out, format, output.View[*tenurev1.Status]{})
	switch {
	case format == output.Name:
		_, err = output.NewPrinter(out, format, agentStatusView).List(command.ItemsOf(s.GetAgents()))
	case format == output.Table && oneOfMany:
		_, err = fmt.Fprintf(out, "--- %s\n%s\n", s.GetTime().AsTime().Format(time.RFC3339), s.page())
	case format == output.Table:
		_, err = fmt.Fprint(out, s.page())
	case oneOfMany:
		err = errors.Join(printer.Stream(s.Status), printer.Flush())
	default:
		err = printer.One(s.Status)
	}
	return err
}

// followStatus prints the status whenever it changes. Whatever the format, it compares the pages that
// people read, because the other formats have a time and a revision, which change when nothing else does.
func followStatus(cmd *cobra.Command, conn *command.Connection, client *agentclient.Client, format output.Format, agents []string) error {
	ctx, stop := command.UntilInterrupted(cmd.Context())
	defer stop()
	var shown string
	return conn.Poll(ctx, func() error {
		s, err := readSummary(ctx, client, agents)
		if err != nil {
			return err
		}
		page := s.page().String()
		if page == shown {
			return nil
		}
		shown = page
		return s.print(cmd, format, true)
	})
}
