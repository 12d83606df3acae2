package claimcmd

import (
	"context"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/agentcmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/membercmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/policycmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func newList() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List or watch claims",
		Long:  "List or watch claims. FREE ones are left out unless --state, --reason or --unowned asks for them.",
		Example: `  # What does this agent own?
  tenure claim list --agent sync-eu

  # What is owned, with nobody working on it?
  tenure claim list --state reserved

  # What exists, and has no owner?
  tenure claim list --unowned

  # Find an object by part of its name
  tenure claim list --name-contains web

  # Follow the claims on one namespace's deployments
  tenure claim list --kind Deployment -n prod -w`,
		Args: command.NoArgs,
	}
	filter := addClaimFilterFlags(cmd)
	format := command.AddOutputFlag(cmd)
	conn := command.AddConnectionFlags(cmd)
	watch := command.AddWatchFlag(cmd)
	policy := cmd.Flags().String("policy", "", "only claims of this policy, as NAMESPACE/NAME, or of any with this NAME")
	pending := cmd.Flags().Bool("pending", false, "only claims that wait for their policy's config or, if false, that do not")
	unowned := cmd.Flags().Bool("unowned", false, "only reported objects that nobody owns")
	reported := cmd.Flags().Bool("reported", false, "only objects that are reported to exist or, if false, that are not")
	conn.CompleteFlag("agent", agentcmd.Names)
	conn.CompleteFlag("member-uid", membercmd.UIDs)
	conn.CompleteFlag("policy", policycmd.Names)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filter.Policy = policycmd.Parse(*policy)
		filter.PlainOnly = cmd.Flag("aspect").Changed && filter.Aspect == ""
		if filter.Group == "" {
			filter.Kind, filter.Group, _ = strings.Cut(filter.Kind, ".")
		}
		if command.Given(cmd, "pending") {
			filter.Pending = pending
		}
		if command.Given(cmd, "reported") {
			filter.Reported = reported
		}
		if *unowned {
			if command.Given(cmd, "state") || command.Given(cmd, "reported") {
				return command.Usagef("--unowned stands for --state free --reported; leave those out")
			}
			filter.State, filter.Reported = tenurev1.Claim_FREE, new(true)
		}
		return conn.Use(func(client *agentclient.Client) error {
			if *watch {
				return command.PrintWatch(cmd, *format, View, claimEvents(client, *filter))
			}
			claims := client.ListClaims(cmd.Context(), *filter)
			if *format == output.Name {
				claims = warnOfLostScope(cmd, *filter, claims)
			}
			return command.PrintList(cmd, *format, View, claims)
		})
	}
	return cmd
}

func addClaimFilterFlags(cmd *cobra.Command) *agentclient.ClaimFilter {
	var filter agentclient.ClaimFilter
	flags := cmd.Flags()
	flags.StringVar(&filter.Agent, "agent", "", "only claims that this agent owns")
	flags.StringVar(&filter.MemberUID, "member-uid", "", "only claims that this member holds")
	command.AddEnumFlag(cmd, &filter.State, "state", "only claims in this state")
	command.AddEnumFlag(cmd, &filter.Reason, "reason", "only claims with this reason")
	flags.StringVar(&filter.Cluster, "cluster", "", "only objects in this cluster")
	flags.StringVar(&filter.Group, "group", "", `only objects of this API group; "core" is the empty group`)
	flags.StringVar(&filter.Kind, "kind", "", "only objects of this KIND[.GROUP]")
	flags.StringVarP(&filter.Namespace, "namespace", "n", "", "only objects in this namespace")
	flags.StringVar(&filter.NameContains, "name-contains", "", "only objects with this in their name, in any letter case")
	flags.StringVar(&filter.Aspect, "aspect", "", `only claims on this aspect; "" gives those on plain objects`)
	return &filter
}

func claimEvents(client *agentclient.Client, filter agentclient.ClaimFilter) command.EventSource[*tenurev1.Claim] {
	return func(ctx context.Context, show command.ShowEvent[*tenurev1.Claim]) error {
		if err := command.Probe(ctx, client); err != nil {
			return err
		}
		for event, err := range client.WatchClaims(ctx, filter) {
			if err == nil {
				err = show(event.Type, event.Claim)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// warnOfLostScope says once if a name alone, given back with the filter's flags, would mean another object.
func warnOfLostScope(cmd *cobra.Command, filter agentclient.ClaimFilter, claims iter.Seq2[*tenurev1.Claim, error]) iter.Seq2[*tenurev1.Claim, error] {
	scope := api.Object{Cluster: filter.Cluster, Namespace: filter.Namespace}.Canonical()
	return func(yield func(*tenurev1.Claim, error) bool) {
		var warned, warnedOfAspect, warnedOfSlot bool
		for claim, err := range claims {
			o := api.ObjectFromProto(claim.GetObject()).Canonical()
			if err == nil && !warned && (o.Namespace != scope.Namespace || o.Cluster != scope.Cluster) {
				command.Note(cmd, "these names leave out their namespace and cluster; narrow the list with -n and --cluster, or use -o json")
				warned = true
			}
			if err == nil && !warnedOfAspect && o.Aspect != filter.Aspect {
				command.Note(cmd, "these names leave out their aspect; narrow the list with --aspect, or use -o json")
				warnedOfAspect = true
			}
			if !warnedOfSlot && o.Slot != 0 {
				command.Note(cmd, "these names leave out their slot; use -o json")
				warnedOfSlot = true
			}
			if !yield(claim, err) {
				return
			}
		}
	}
}
