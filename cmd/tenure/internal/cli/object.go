package cli

import (
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
)

const objectSyntax = "KIND[.GROUP]/NAME"

// objectFlags holds the parts of an object that its argument leaves out.
type objectFlags struct{ cluster, namespace string }

func addObjectFlags(cmd *cobra.Command) *objectFlags {
	var f objectFlags
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "the object's namespace, if it has one")
	cmd.Flags().StringVar(&f.cluster, "cluster", api.DefaultCluster, "the object's cluster")
	return &f
}

// parse reads the one argument that names an object. All that follows the first slash is the name.
func (f *objectFlags) parse(args []string) (api.Object, error) {
	if len(args) == 0 {
		return api.Object{}, usagef("name the object as %s, such as Deployment.apps/web", objectSyntax)
	}
	if len(args) > 1 {
		return api.Object{}, usagef("unexpected argument %q; name one object, as %s", args[1], objectSyntax)
	}
	kindAndGroup, name, _ := strings.Cut(args[0], "/")
	kind, group := parseKind(kindAndGroup)
	if kind == "" || name == "" {
		return api.Object{}, usagef("%q is not an object; write %s, such as Deployment.apps/web", args[0], objectSyntax)
	}
	object := api.Object{Cluster: f.cluster, Group: group, Kind: kind, Namespace: f.namespace, Name: name}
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

// runOnObject makes cmd take an object, and call act with it.
func runOnObject(cmd *cobra.Command, act func(client *agentclient.Client, object api.Object) error) {
	where, conn := addObjectFlags(cmd), addConnectionFlags(cmd)
	conn.completeArgument(where.names)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		object, err := where.parse(args)
		if err != nil {
			return err
		}
		return conn.use(func(client *agentclient.Client) error { return act(client, object) })
	}
}

// objectArgument is the inverse of [objectFlags.parse].
func objectArgument(object api.Object) string {
	return api.Object{Group: object.Group, Kind: object.Kind}.String() + object.Name
}
