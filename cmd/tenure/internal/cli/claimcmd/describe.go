package claimcmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/membercmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/policycmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// describedRows keeps each table of a description to a part of one screen.
const describedRows = 10

func newDescribe() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe " + objectarg.Syntax,
		Short: "Say who owns an object, why, who else wants it, and whether the owner is alive",
		Long: `Say who owns an object, why, who else wants it, and whether the owner is alive.

This is for people. A script should read 'tenure claim get -o json'.`,
		Example: `  # Why is nothing happening to this deployment?
  tenure claim describe Deployment.apps/web -n prod`,
	}
	objectarg.AddFlagsWithSlot(cmd).RunOn(cmd, func(client *agentclient.Client, object api.Object) error {
		d, err := readDescription(cmd.Context(), client, object)
		if err == nil {
			objectarg.NoteSimilar(cmd, d.GetSimilar())
			_, err = fmt.Fprint(cmd.OutOrStdout(), d.page(time.Now()))
		}
		return err
	})
	return cmd
}

// description is all that the server knows about one object.
type description struct {
	*explanation
	conflicts []*tenurev1.Conflict
	owner     *tenurev1.AgentStatus // nil if there is none
	holder    *tenurev1.Member      // nil if there is none, or it has just left
	successor *tenurev1.Member
	slots     []*tenurev1.Claim // those of its slots that are taken
}

func readDescription(ctx context.Context, client *agentclient.Client, object api.Object) (d description, err error) {
	if d.explanation, err = client.Explain(ctx, object); err != nil {
		return d, err
	}
	if d.conflicts, err = command.Collect(client.ListConflicts(ctx, agentclient.ConflictFilter{Object: object})); err != nil {
		return d, err
	}
	claim := d.GetClaim()
	if claim.GetSlotsTaken() > 0 {
		if d.slots, err = readSlots(ctx, client, object); err != nil {
			return d, err
		}
	}
	if claim.GetAgent() == "" {
		return d, nil
	}
	status, err := client.Status(ctx, claim.GetAgent())
	if err != nil {
		return d, err
	}
	if agents := status.GetAgents(); len(agents) > 0 {
		d.owner = agents[0]
	}
	if d.holder, err = membercmd.FindByUID(ctx, client, claim.GetAgent(), claim.GetMemberUid()); err != nil {
		return d, err
	}
	d.successor, err = membercmd.FindByUID(ctx, client, claim.GetSuccessor().GetAgent(), claim.GetSuccessor().GetMemberUid())
	return d, err
}

func (d description) page(now time.Time) *output.Page {
	var page output.Page
	claim := d.GetClaim()
	object := api.ObjectFromProto(claim.GetObject()).Canonical()
	page.Field("Object", "%s", claimName(claim))
	page.Field("Namespace", "%s", cmp.Or(object.Namespace, "none"))
	page.Field("Cluster", "%s", object.Cluster)
	if object.Aspect != "" {
		page.Field("Aspect", "%s", object.Aspect)
	}
	if object.Slot != 0 {
		page.Field("Slot", "%d", object.Slot)
	} else if object.Aspect == "" {
		page.Field("Labels", "%s", describeLabels(d.explanation))
	}
	page.Field("State", "%s", describeState(claim))
	if claim.GetAgent() != "" {
		page.Field("Owner", "%s", d.describeOwner())
		page.Field("Basis", "%s", describeBasis(claim))
		page.Field("Holder", "%s", d.describeHolder())
	}
	if claim.GetShardKey() != "" {
		page.Field("Shard key", "%s", claim.GetShardKey())
	}
	if claim.GetWeight() != 0 {
		page.Field("Weight", "%d", claim.GetWeight())
	}
	if claim.GetState() == tenurev1.Claim_DRAINING {
		page.Field("Drain", "%s; %s", output.Left(claim.GetDrainDeadline(), now), d.describeSuccessor())
	}
	if actor := claim.GetDrainActor(); actor != "" {
		page.Field("Asked by", "%s", actor)
	}
	if deadline := claim.GetReservationDeadline(); deadline != nil {
		page.Field("Reserved", "%s", output.Left(deadline, now))
	}

	addQueue(&page, claim, d.slots)
	candidates := d.GetCandidates()
	output.Section(&page, "Policies", candidateView, candidates[:min(len(candidates), describedRows)])
	if more := len(candidates) - describedRows; more > 0 {
		page.Note("and %d more, which 'tenure explain' shows", more)
	}
	slices.SortStableFunc(d.conflicts, func(a, b *tenurev1.Conflict) int { return b.GetLastTime().AsTime().Compare(a.GetLastTime().AsTime()) })
	output.Section(&page, "Conflicts", refusalView, d.conflicts[:min(len(d.conflicts), describedRows)])
	if more := len(d.conflicts) - describedRows; more > 0 {
		page.Note("and %d more, which 'tenure conflict list' shows", more)
	}
	output.Section(&page, "Timeline", timelineView, claim.GetHistory())
	return &page
}

func describeState(claim *tenurev1.Claim) string {
	if taken := claim.GetSlotsTaken(); taken > 0 {
		return fmt.Sprintf("%s, with %d of its slots taken", claim.GetState(), taken)
	}
	if claim.GetReason() == tenurev1.Claim_REASON_UNSPECIFIED {
		return command.EnumName(claim.GetState()) + "; nothing is known of this object, so check its name, group, --namespace, --cluster and --aspect"
	}
	return fmt.Sprintf("%s (%s)", claim.GetState(), claim.GetReason())
}

func describeBasis(claim *tenurev1.Claim) string {
	if claim.GetPolicy() != nil {
		if claim.GetPending() {
			return "policy " + policycmd.Format(claim.GetPolicy()) + ", whose config is pending"
		}
		return "policy " + policycmd.Format(claim.GetPolicy())
	}
	terms := []string{"a direct claim", fmt.Sprintf("priority %d", claim.GetPriority())}
	if claim.GetSticky() {
		terms = append(terms, "sticky")
	}
	if limit := claim.GetReserveFor(); limit != nil {
		terms = append(terms, "reserved for at most "+limit.AsDuration().String())
	}
	if claim.GetSource() != "" {
		terms = append(terms, "source "+claim.GetSource())
	}
	return strings.Join(terms, ", ")
}

func (d description) describeOwner() string {
	text := fmt.Sprintf("%s, %s", d.GetClaim().GetAgent(), cmp.Or(strings.Join(d.owner.GetProblems(), "; "), "healthy"))
	if d.owner.GetFrozen() {
		text += ", frozen"
	}
	return fmt.Sprintf("%s (members: %s)", text, membercmd.DescribeCounts(d.owner.GetMembers()))
}

func (d description) describeHolder() string {
	claim := d.GetClaim()
	if claim.GetMemberUid() == "" {
		return "none"
	}
	health := "gone"
	if d.holder != nil {
		health = fmt.Sprintf("%s (%s), %s", d.holder.GetHealth(), d.holder.GetHealthReason(), cmp.Or(membercmd.Activity(d.holder), "dead"))
	}
	if cause := d.holder.GetPausedBy(); cause != "" {
		health += " by " + cause
	}
	return fmt.Sprintf("%s, %s, token %d", claim.GetMemberName(), health, claim.GetToken())
}

func (d description) describeSuccessor() string {
	switch agent := d.GetClaim().GetSuccessor().GetAgent(); {
	case d.successor != nil:
		return "then it goes to " + membercmd.Format(d.successor)
	case agent != "":
		return "then it goes to " + agent
	default:
		return "no successor is named"
	}
}

var refusalView = output.View[*tenurev1.Conflict]{
	Header: []string{"REFUSED", "OWNER", "REASON", "COUNT", "LAST"},
	Row: func(c *tenurev1.Conflict, now time.Time) []string {
		return []string{c.GetRefusedAgent(), c.GetOwner(), c.GetReason(), strconv.FormatInt(c.GetCount(), 10), output.Age(c.GetLastTime(), now)}
	},
}

var timelineView = output.View[*tenurev1.Claim_Change]{
	Header: []string{"TIME", "AGE", "REASON", "AGENT", "MEMBER", "ACTOR"},
	Row: func(c *tenurev1.Claim_Change, now time.Time) []string {
		return []string{
			c.GetTime().AsTime().Format(time.RFC3339), output.Age(c.GetTime(), now), command.EnumName(c.GetReason()), c.GetAgent(), c.GetMemberName(), c.GetActor(),
		}
	},
}
