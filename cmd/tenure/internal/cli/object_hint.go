package cli

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// suggestSimilar keeps an unknown object from passing for a free one. It is only a hint, so if the
// server does not answer, it leaves that for the command's own calls to report.
func suggestSimilar(cmd *cobra.Command, client *agentclient.Client, object api.Object) {
	reply, _ := client.Explain(cmd.Context(), object)
	noteSimilar(cmd, reply.GetSimilar())
}

// suggestIfUnknown spares the call for a claim that shows its object to be known.
func suggestIfUnknown(cmd *cobra.Command, client *agentclient.Client, claim *tenurev1.Claim) {
	if claim.GetReason() == tenurev1.Claim_REASON_UNSPECIFIED {
		suggestSimilar(cmd, client, api.ObjectFromProto(claim.GetObject()))
	}
}

// findLookalikes is for the commands that make an object known, and so comes before them. For those, a namespace
// or a cluster that was given is no mistake: many of them have objects of the same name.
func findLookalikes(ctx context.Context, client *agentclient.Client, object api.Object) ([]*tenurev1.Claim, error) {
	reply, err := client.Explain(ctx, object)
	given := object.Canonical()
	return slices.DeleteFunc(reply.GetSimilar(), func(claim *tenurev1.Claim) bool {
		other := api.ObjectFromProto(claim.GetObject()).Canonical()
		return given.Namespace != "" && given.Namespace != other.Namespace || given.Cluster != api.DefaultCluster && given.Cluster != other.Cluster
	}), err
}

func noteSimilar(cmd *cobra.Command, similar []*tenurev1.Claim) {
	for _, claim := range similar {
		known := "is reported and has no owner"
		if claim.GetAgent() != "" {
			known = fmt.Sprintf("agent %q owns", claim.GetAgent())
		}
		note(cmd, "that object is unknown; did you mean %s, which %s?", objectWithFlags(api.ObjectFromProto(claim.GetObject())), known)
	}
}

func objectWithFlags(object api.Object) string {
	text := objectArgument(object)
	if object.Namespace != "" {
		text += " -n " + object.Namespace
	}
	if cluster := object.Canonical().Cluster; cluster != api.DefaultCluster {
		text += " --cluster " + cluster
	}
	return text
}

// warnOfLostScope says once if a name alone, given back with the filter's flags, would mean another object.
func warnOfLostScope(cmd *cobra.Command, filter agentclient.ClaimFilter, claims iter.Seq2[*tenurev1.Claim, error]) iter.Seq2[*tenurev1.Claim, error] {
	scope := api.Object{Cluster: filter.Cluster, Namespace: filter.Namespace}.Canonical()
	return func(yield func(*tenurev1.Claim, error) bool) {
		var warned bool
		for claim, err := range claims {
			o := api.ObjectFromProto(claim.GetObject()).Canonical()
			if err == nil && !warned && (o.Namespace != scope.Namespace || o.Cluster != scope.Cluster) {
				note(cmd, "these names leave out their namespace and cluster; narrow the list with -n and --cluster, or use -o json")
				warned = true
			}
			if !yield(claim, err) {
				return
			}
		}
	}
}
