package statuscmd

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/membercmd"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func (s summary) page() *output.Page {
	var page output.Page
	claims := s.GetClaims()
	page.Field("Claims", "%d held, %d reserved, %d draining", claims.GetHeld(), claims.GetReserved(), claims.GetDraining())
	page.Field("Agents", "%d, %d unhealthy", s.GetAgentCount(), s.GetUnhealthyAgentCount())
	page.Field("Members", "%s", membercmd.DescribeCounts(s.GetMembers()))
	page.Field("Policies", "%d", s.GetPolicyCount())
	page.Field("Conflicts", "%s", withCommand(int64(s.GetConflictCount()), "tenure conflict list"))
	page.Field("Unowned", "%s", withCommand(claims.GetUnowned(), "tenure claim list --unowned"))
	page.Field("Pending", "%s", withCommand(claims.GetPending(), "tenure claim list --pending"))
	page.Field("Store", "%s", describeStore(s.GetStore()))

	output.Section(&page, "Agents", agentStatusView, s.GetAgents())
	if s.named {
		output.Section(&page, "Members", shareView(s.GetAgents()), s.members)
		for _, agent := range s.GetAgents() {
			noteWaits(&page, agent)
		}
	} else if more := int(s.GetAgentCount()) - len(s.GetAgents()); more > 0 {
		page.Note("and %d more, which 'tenure agent list' shows", more)
	}
	return &page
}

// noteWaits gives times and not what is left of them, so that the page of a watch changes only when they do.
func noteWaits(page *output.Page, agent *tenurev1.AgentStatus) {
	for _, wait := range agent.GetDelays() {
		page.Note("%s/%s has joined, and takes nothing from live members until %s",
			agent.GetName(), wait.GetMemberName(), wait.GetEndTime().AsTime().Format(time.RFC3339))
	}
	for _, wait := range agent.GetGraces() {
		page.Note("%s/%s has left, and its share is reserved until %s",
			agent.GetName(), wait.GetMemberName(), wait.GetEndTime().AsTime().Format(time.RFC3339))
	}
}

// withCommand puts the next step beside a count that deserves a look.
func withCommand(count int64, command string) string {
	if count == 0 {
		return "0"
	}
	return fmt.Sprintf("%d; see '%s'", count, command)
}

func describeStore(store *tenurev1.StoreStatus) string {
	text := "size unknown"
	if used, quota := store.GetUsedBytes(), store.GetQuotaBytes(); used > 0 && quota > 0 {
		text = fmt.Sprintf("%s of %s used", output.Bytes(used), output.Bytes(quota))
	} else if used > 0 {
		text = output.Bytes(used) + " used"
	}
	text += fmt.Sprintf("; format %d", max(store.GetFormat(), 1)) // A server that knows only format 1 does not say so.
	if store.GetFull() {
		text += "; FULL, so new objects are refused"
	}
	if store.GetOnHold() {
		text += "; ON HOLD after a restore, so nothing is granted yet"
	}
	return text
}

var agentStatusView = output.View[*tenurev1.AgentStatus]{
	Header: []string{"NAME", "MODE", "READY", "HELD", "RESERVED", "DRAINING", "PENDING", "FROZEN", "PROBLEMS"},
	Name:   (*tenurev1.AgentStatus).GetName,
	Row: func(a *tenurev1.AgentStatus, _ time.Time) []string {
		claims, members := a.GetClaims(), a.GetMembers()
		return []string{
			a.GetName(), command.EnumName(a.GetMode()), fmt.Sprintf("%d/%d", members.GetReady(), members.GetReady()+members.GetNotReady()+members.GetUnknown()),
			strconv.FormatInt(claims.GetHeld(), 10), strconv.FormatInt(claims.GetReserved(), 10), strconv.FormatInt(claims.GetDraining(), 10),
			strconv.FormatInt(claims.GetPending(), 10), strconv.FormatBool(a.GetFrozen()), strings.Join(a.GetProblems(), "; "),
		}
	},
}

func shareView(agents []*tenurev1.AgentStatus) output.View[*tenurev1.Member] {
	shares := map[string]*tenurev1.AgentStatus_Share{}
	for _, agent := range agents {
		for _, share := range agent.GetShares() {
			shares[share.GetMemberUid()] = share
		}
	}
	return output.View[*tenurev1.Member]{
		Header: []string{"AGENT", "NAME", "HEALTH", "REASON", "ACTIVITY", "ROLE", "CLAIMS", "WEIGHT"},
		Row: func(m *tenurev1.Member, _ time.Time) []string {
			share := shares[m.GetUid()]
			weight := cmp.Or(share.GetWeight(), share.GetClaims()) // An older server knows no weights.
			return []string{
				m.GetAgent(), m.GetName(), command.EnumName(m.GetHealth()), m.GetHealthReason(), membercmd.Activity(m),
				m.GetReport().GetRole(), strconv.FormatInt(share.GetClaims(), 10), strconv.FormatInt(weight, 10),
			}
		},
	}
}
