// Package membercmd is "tenure member", which shows and evicts members. It also finds a member for other commands.
package membercmd

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/agentcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const memberSyntax = "AGENT/NAME | UID"

// New returns the command "tenure member".
func New() *cobra.Command {
	cmd := command.Group("member", "See the running processes of agents, or evict one", newList(), newGet(), newEvict())
	cmd.Aliases = []string{"members"}
	return cmd
}

var memberView = output.View[*tenurev1.Member]{
	Noun:   "member",
	Plural: "members",
	Header: []string{"AGENT", "NAME", "HEALTH", "REASON", "ACTIVITY", "PRIORITY", "ROLE", "TTL", "AGE", "UID", "PAUSED-BY"},
	Name:   Format,
	Row: func(m *tenurev1.Member, now time.Time) []string {
		pausedBy := m.GetPausedBy()
		if end := m.GetPauseEndTime(); end != nil {
			pausedBy += " (" + output.Left(end, now) + ")"
		}
		return []string{
			m.GetAgent(), m.GetName(), command.EnumName(m.GetHealth()), m.GetHealthReason(), Activity(m), strconv.Itoa(int(m.GetPriority())),
			m.GetReport().GetRole(), m.GetTtl().AsDuration().String(), output.Age(m.GetRegisterTime(), now), m.GetUid(), pausedBy,
		}
	},
}

// Activity names a member's activity, and adds whether it is evicted.
func Activity(m *tenurev1.Member) string {
	if m.GetEvicted() {
		return strings.TrimPrefix(command.EnumName(m.GetActivity())+",EVICTED", ",")
	}
	return command.EnumName(m.GetActivity())
}

// Format names a member as AGENT/NAME.
func Format(m *tenurev1.Member) string { return m.GetAgent() + "/" + m.GetName() }

func newList() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List or watch members and their health, recently dead ones too",
		Example: `  # Is this agent alive?
  tenure member list --agent sync-eu

  # Show all that the members report
  tenure member list -o yaml

  # Follow who is active
  tenure member list --agent sync-eu -w`,
		Args: command.NoArgs,
	}
	agent := cmd.Flags().String("agent", "", "only this agent's members")
	watch := command.AddWatchFlag(cmd)
	format := command.AddOutputFlag(cmd)
	conn := command.AddConnectionFlags(cmd)
	conn.CompleteFlag("agent", agentcmd.Names)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return conn.Use(func(client *agentclient.Client) error {
			if *watch {
				return command.PrintWatch(cmd, *format, memberView, memberEvents(client, *agent))
			}
			return command.PrintList(cmd, *format, memberView, client.ListMembers(cmd.Context(), agentclient.MemberFilter{Agent: *agent}))
		})
	}
	return cmd
}

func oneMember(_ *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return command.Usagef("name one member, as AGENT/NAME or by its uid")
	}
	return nil
}

func newGet() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get " + memberSyntax,
		Short: "Show a member",
		Example: `  # Show all that a process reports
  tenure member get sync-eu/pod-2 -o yaml

  # Follow it through a restart
  tenure member get sync-eu/pod-2 -w`,
		Args: oneMember,
	}
	watch := command.AddWatchFlag(cmd)
	format := command.AddOutputFlag(cmd)
	conn := command.AddConnectionFlags(cmd)
	conn.CompleteArgument(Names)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return conn.Use(func(client *agentclient.Client) error {
			member, err := getMember(cmd.Context(), client, args[0])
			if err != nil {
				return err
			}
			if *watch {
				named := func(m *tenurev1.Member) bool { return Format(m) == args[0] || m.GetUid() == args[0] }
				return command.PrintWatch(cmd, *format, memberView, memberEvents(client, member.GetAgent()).Where(named))
			}
			return output.NewPrinter(cmd.OutOrStdout(), *format, memberView).One(member)
		})
	}
	return cmd
}

func newEvict() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "evict " + memberSyntax,
		Short: "End a member's lease, or remove a dead member's record",
		Long: `Make a member's heartbeats and acquires fail. Its objects pass on once its lease
has run out, by when it has stopped. For a dead member, remove its record.`,
		Example: `  # Take the objects from a process that is stuck
  tenure member evict sync-eu/pod-2`,
		Args: oneMember,
	}
	conn := command.AddConnectionFlags(cmd)
	conn.CompleteArgument(Names)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return conn.Use(func(client *agentclient.Client) error {
			member, err := getMember(cmd.Context(), client, args[0])
			if err != nil {
				return err
			}
			if err := client.Evict(cmd.Context(), member.GetUid()); err != nil {
				return err
			}
			command.Note(cmd, "evicted member %q; its holds end with its lease", Format(member))
			return nil
		})
	}
	return cmd
}

func memberEvents(client *agentclient.Client, agent string) command.EventSource[*tenurev1.Member] {
	return func(ctx context.Context, show command.ShowEvent[*tenurev1.Member]) error {
		if err := command.Probe(ctx, client); err != nil {
			return err
		}
		for event, err := range client.WatchMembers(ctx, agentclient.MemberFilter{Agent: agent}) {
			if err == nil {
				err = show(event.Type, event.Member)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// DescribeCounts says how many members are in each state of health.
func DescribeCounts(m *tenurev1.MemberCounts) string {
	return fmt.Sprintf("%d ready, %d not ready, %d unknown", m.GetReady(), m.GetNotReady(), m.GetUnknown())
}
