package present

import (
	"slices"
	"sort"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

const statusAgents, statusConflicts = 100, 5

// Status sums up the store, with the named agents or, if there are none, the most notable.
func Status(s *store.Snapshot, space store.Space, named []string, withAspects bool, now time.Time) *tenurev1.Status {
	status := &tenurev1.Status{
		Time: timestamppb.New(now), Claims: &tenurev1.ClaimCounts{}, Members: &tenurev1.MemberCounts{},
		Store: &tenurev1.StoreStatus{Revision: s.Revision, UsedBytes: space.Used, QuotaBytes: space.Quota, Full: space.Tight(), OnHold: s.OnHold(), Format: s.Format()},
	}
	for range s.Policies("") {
		status.PolicyCount++
	}
	named = slices.Compact(slices.Sorted(slices.Values(named)))
	status.ConflictCount, status.TopConflicts = rankConflicts(s, named, withAspects, now)

	agents := agentSums{}
	for _, a := range s.Agents("") {
		agents.of(a.Name)
	}
	for _, count := range s.Tally() {
		countClaims(status.Claims, s, count)
		if count.Agent != "" {
			agents.of(count.Agent).addClaims(s, count)
		}
	}
	for _, sum := range agents {
		sum.addMembers(s, now)
		status.Members.Ready += sum.Members.Ready
		status.Members.NotReady += sum.Members.NotReady
		status.Members.Unknown += sum.Members.Unknown
		status.AgentCount++
		if len(sum.Problems) > 0 {
			status.UnhealthyAgentCount++
		}
	}
	if len(named) == 0 {
		status.Agents = agents.notable()
	} else {
		status.Agents = agents.named(s, named, now)
	}
	return status
}

// rankConflicts counts all conflicts, and returns the most frequent ones of these agents, or of all if none is named. The names must be sorted.
func rankConflicts(s *store.Snapshot, agents []string, withAspects bool, now time.Time) (count int32, top []*tenurev1.Conflict) {
	named := func(agent string) bool {
		_, found := slices.BinarySearch(agents, agent)
		return found || len(agents) == 0
	}
	for key, c := range s.Conflicts("") {
		if rules.ConflictExpired(c, now) || !withAspects && key.Object().Aspect != "" {
			continue
		}
		count++
		place := sort.Search(len(top), func(i int) bool { return top[i].Count < c.Count })
		if place < statusConflicts && (named(c.Owner) || named(c.RefusedAgent)) {
			top = slices.Insert(top, place, Conflict(key, c))
			top = top[:min(len(top), statusConflicts)]
		}
	}
	return count, top
}

func countClaims(counts *tenurev1.ClaimCounts, s *store.Snapshot, count store.Count) {
	n := int64(count.Records)
	switch state := rules.StateOf(count.Summary); {
	case state == tenurev1.Claim_HELD:
		counts.Held += n
	case state == tenurev1.Claim_RESERVED:
		counts.Reserved += n
	case state == tenurev1.Claim_DRAINING:
		counts.Draining += n
	case count.Reported:
		counts.Unowned += n
	}
	if read.Pending(s, count.Summary) {
		counts.Pending += n
	}
}
