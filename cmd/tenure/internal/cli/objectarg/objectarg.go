// Package objectarg reads, writes and completes the argument that names an object,
// and points to a known object when the user seems to have mistyped it.
package objectarg

import (
	"cmp"
	"context"
	"iter"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
)

// Syntax shows the argument in a command's usage.
const Syntax = "KIND[.GROUP]/NAME"

// Flags holds the parts of an object that its argument leaves out.
type Flags struct {
	Cluster, Namespace, Aspect string
	Slot                       int32
}

// AddFlags gives cmd the flags --namespace, --cluster and --aspect.
func AddFlags(cmd *cobra.Command) *Flags {
	var f Flags
	cmd.Flags().StringVarP(&f.Namespace, "namespace", "n", "", "the object's namespace, if it has one")
	cmd.Flags().StringVar(&f.Cluster, "cluster", api.DefaultCluster, "the object's cluster")
	cmd.Flags().StringVar(&f.Aspect, "aspect", "", "one side of the object that is claimed by itself, such as backup")
	return &f
}

// AddFlagsWithSlot adds --slot too, for a command that is about a claim that exists.
func AddFlagsWithSlot(cmd *cobra.Command) *Flags {
	f := AddFlags(cmd)
	cmd.Flags().Int32Var(&f.Slot, "slot", 0, "one of the object's slots, from 1")
	return f
}

// Parse reads the one argument that names an object. All that follows the first slash is the name.
func (f *Flags) Parse(args []string) (api.Object, error) {
	if len(args) == 0 {
		return api.Object{}, command.Usagef("name the object as %s, such as Deployment.apps/web", Syntax)
	}
	if len(args) > 1 {
		return api.Object{}, command.Usagef("unexpected argument %q; name one object, as %s", args[1], Syntax)
	}
	kindAndGroup, name, _ := strings.Cut(args[0], "/")
	kind, group := parseKind(kindAndGroup)
	if kind == "" || name == "" {
		return api.Object{}, command.Usagef("%q is not an object; write %s, such as Deployment.apps/web", args[0], Syntax)
	}
	object := api.Object{Cluster: f.Cluster, Group: group, Kind: kind, Namespace: f.Namespace, Name: name, Aspect: f.Aspect, Slot: f.Slot}
	return object, object.Validate()
}

// parseKind reads KIND[.GROUP]. A dot in front marks a kind that holds a dot or a slash, which are then
// percent-encoded. The kind is empty if it is malformed.
func parseKind(text string) (kind, group string) {
	text, encoded := strings.CutPrefix(text, ".")
	kind, group, _ = strings.Cut(text, ".")
	if !encoded {
		return kind, group
	}
	kind, err := url.PathUnescape(kind)
	if err != nil || !strings.ContainsAny(kind, "./") {
		return "", ""
	}
	return kind, group
}

// RunOn makes cmd take an object, and call act with it.
func RunOn(cmd *cobra.Command, act func(client *agentclient.Client, object api.Object) error) {
	AddFlags(cmd).RunOn(cmd, act)
}

// RunOn is like the function of that name, for a command that has these flags already.
func (f *Flags) RunOn(cmd *cobra.Command, act func(client *agentclient.Client, object api.Object) error) {
	conn := command.AddConnectionFlags(cmd)
	conn.CompleteArgument(f.Names)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		object, err := f.Parse(args)
		if err != nil {
			return err
		}
		return conn.Use(func(client *agentclient.Client) error { return act(client, object) })
	}
}

// Format writes an object as the argument that [Flags.Parse] reads.
func Format(object api.Object) string {
	return api.Object{Group: object.Group, Kind: object.Kind}.String() + object.Name
}

// Names completes the argument with objects that have an owner.
func (f *Flags) Names(ctx context.Context, client *agentclient.Client, typed string) iter.Seq[string] {
	filter := agentclient.ClaimFilter{Cluster: f.Cluster, Namespace: f.Namespace, Aspect: f.Aspect, PlainOnly: true}
	if kindAndGroup, name, complete := strings.Cut(typed, "/"); complete {
		kind, group := parseKind(kindAndGroup)
		filter.Kind, filter.Group, filter.NameContains = kind, cmp.Or(group, api.CoreGroup), name
	}
	return func(yield func(string) bool) {
		for claim, err := range client.ListClaims(ctx, filter) {
			// An empty namespace means any to the filter, but none to the command.
			if err != nil || claim.GetObject().GetNamespace() == f.Namespace && !yield(Format(api.ObjectFromProto(claim.GetObject()))) {
				return
			}
		}
	}
}
