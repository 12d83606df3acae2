package claimcmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/policycmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

type (
	explanation = tenurev1.ExplainObjectResponse
	candidate   = tenurev1.ExplainObjectResponse_Candidate
)

var candidateView = output.View[*candidate]{
	Plural: "policies for this kind",
	Header: []string{"POLICY", "AGENT", "RESULT", "WHY"},
	Row: func(c *candidate, _ time.Time) []string {
		result := "lost"
		if c.GetWon() {
			result = "won"
		}
		return []string{policycmd.Format(c.GetPolicy()), c.GetAgent(), result, c.GetReason()}
	},
}

// NewExplain returns the command "tenure explain".
func NewExplain() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain " + objectarg.Syntax,
		Short: "Say why each policy won or lost an object",
		Example: `  # Why does this deployment have the owner that it has?
  tenure explain Deployment.apps/web -n prod`,
	}
	format := command.AddOutputFlag(cmd)
	objectarg.RunOn(cmd, func(client *agentclient.Client, object api.Object) error {
		reply, err := client.Explain(cmd.Context(), object)
		if err != nil {
			return err
		}
		objectarg.NoteSimilar(cmd, reply.GetSimilar())
		return printExplanation(cmd, *format, reply)
	})
	return cmd
}

func printExplanation(cmd *cobra.Command, format output.Format, reply *explanation) error {
	out := cmd.OutOrStdout()
	if format != output.Table {
		view := output.View[*explanation]{Name: func(e *explanation) string { return claimName(e.GetClaim()) }}
		return output.NewPrinter(out, format, view).One(reply)
	}
	if err := output.NewPrinter(out, format, View).One(reply.GetClaim()); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(out, "\nLabels: %s\n\n", output.Escape(describeLabels(reply))); err != nil {
		return err
	}
	return command.PrintList(cmd, format, candidateView, command.ItemsOf(reply.GetCandidates()))
}

func describeLabels(e *explanation) string {
	if e.GetClaim().GetObject().GetAspect() != "" {
		return "none, since reports and policies are about the plain object"
	}
	if !e.GetClaim().GetReported() {
		return "unknown, since the object is not reported"
	}
	var pairs []string
	for key, value := range e.GetLabels() {
		pairs = append(pairs, key+"="+value)
	}
	slices.Sort(pairs)
	return cmp.Or(strings.Join(pairs, ","), "none")
}
