package objectarg

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// SuggestSimilar keeps an unknown object from passing for a free one. It is only a hint, so if the
// server does not answer, it leaves that for the command's own calls to report.
func SuggestSimilar(cmd *cobra.Command, client *agentclient.Client, object api.Object) {
	reply, _ := client.Explain(cmd.Context(), object)
	NoteSimilar(cmd, reply.GetSimilar())
}

// SuggestIfUnknown is [SuggestSimilar], but makes no call if the claim shows that its object is known.
func SuggestIfUnknown(cmd *cobra.Command, client *agentclient.Client, claim *tenurev1.Claim) {
	if claim.GetReason() == tenurev1.Claim_REASON_UNSPECIFIED {
		SuggestSimilar(cmd, client, api.ObjectFromProto(claim.GetObject()))
	}
}

// FindLookalikes returns the claims of known objects that the user may have meant. A command that makes
// an object known must call it first, since the server suggests others only for an unknown one.
// A namespace or a cluster that was given is taken as meant, because many of them have objects of one name.
func FindLookalikes(ctx context.Context, client *agentclient.Client, object api.Object) ([]*tenurev1.Claim, error) {
	reply, err := client.Explain(ctx, object)
	given := object.Canonical()
	return slices.DeleteFunc(reply.GetSimilar(), func(claim *tenurev1.Claim) bool {
		other := api.ObjectFromProto(claim.GetObject()).Canonical()
		return given.Namespace != "" && given.Namespace != other.Namespace || given.Cluster != api.DefaultCluster && given.Cluster != other.Cluster
	}), err
}

// NoteSimilar asks the user whether they meant the object of one of these claims.
func NoteSimilar(cmd *cobra.Command, similar []*tenurev1.Claim) {
	for _, claim := range similar {
		known := "is reported and has no owner"
		if claim.GetAgent() != "" {
			known = fmt.Sprintf("agent %q owns", claim.GetAgent())
		}
		command.Note(cmd, "that object is unknown; did you mean %s, which %s?", objectWithFlags(api.ObjectFromProto(claim.GetObject())), known)
	}
}

func objectWithFlags(object api.Object) string {
	text := Format(object)
	if object.Namespace != "" {
		text += " -n " + object.Namespace
	}
	if cluster := object.Canonical().Cluster; cluster != api.DefaultCluster {
		text += " --cluster " + cluster
	}
	if object.Aspect != "" {
		text += " --aspect " + object.Aspect
	}
	if object.Slot != 0 {
		text += fmt.Sprint(" --slot ", object.Slot)
	}
	return text
}
