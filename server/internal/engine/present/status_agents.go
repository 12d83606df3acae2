package present

import (
	"cmp"
	"maps"
	"slices"
	"time"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// agentSum is an agent's status while it is being added up.
type agentSum struct {
	*tenurev1.AgentStatus
	owned  int64
	shares map[string]*tenurev1.AgentStatus_Share // by uid
}

func (a *agentSum) addClaims(s *store.Snapshot, count store.Count) {
	countClaims(a.Claims, s, count)
	a.owned += int64(count.Records)
	uid := count.HolderUID
	if uid == "" {
		return
	}
	if a.shares[uid] == nil {
		a.shares[uid] = &tenurev1.AgentStatus_Share{MemberUid: uid}
	}
	a.shares[uid].Claims += int64(count.Records)
	a.shares[uid].Weight += count.Weight
}

// addWaits lists the delays and graces that are running.
func (a *agentSum) addWaits(s *store.Snapshot, now time.Time) {
	if a.Mode != tenurev1.Agent_SHARDED {
		return // Its placement is from an earlier mode.
	}
	for _, share := range s.Placement(a.Name).GetShares() {
		if share.DelayEnd > now.UnixMilli() {
			a.Delays = append(a.Delays, &tenurev1.AgentStatus_Wait{MemberName: share.Name, EndTime: timestamp(share.DelayEnd)})
		}
		if share.GraceEnd > now.UnixMilli() {
			a.Graces = append(a.Graces, &tenurev1.AgentStatus_Wait{MemberName: share.Name, EndTime: timestamp(share.GraceEnd)})
		}
	}
}

// addMembers counts the members. It comes after the claims, because an agent's problems depend on both.
func (a *agentSum) addMembers(s *store.Snapshot, now time.Time) {
	agent := s.Agent(a.Name)
	census := countMembers(s, a.Name, agent, now)
	a.Members = census.Counts()
	a.Problems = census.Problems(agent, a.owned > 0)
	a.Mode = agent.GetMode()
	a.Frozen = rules.FreezeOf(agent, now) != nil
}

type agentSums map[string]*agentSum

func (sums agentSums) of(name string) *agentSum {
	if sums[name] == nil {
		status := &tenurev1.AgentStatus{Name: name, Claims: &tenurev1.ClaimCounts{}}
		sums[name] = &agentSum{AgentStatus: status, shares: map[string]*tenurev1.AgentStatus_Share{}}
	}
	return sums[name]
}

// named returns those of these agents that exist.
func (sums agentSums) named(s *store.Snapshot, names []string, now time.Time) (agents []*tenurev1.AgentStatus) {
	for _, name := range names {
		if sum := sums[name]; sum != nil {
			for _, uid := range slices.Sorted(maps.Keys(sum.shares)) {
				sum.Shares = append(sum.Shares, sum.shares[uid])
			}
			sum.addWaits(s, now)
			agents = append(agents, sum.AgentStatus)
		}
	}
	return agents
}

// notable returns the agents that have problems, and then those that own most.
func (sums agentSums) notable() (agents []*tenurev1.AgentStatus) {
	sorted := slices.SortedFunc(maps.Values(sums), func(a, b *agentSum) int {
		return cmp.Or(cmp.Compare(min(len(b.Problems), 1), min(len(a.Problems), 1)), cmp.Compare(b.owned, a.owned), cmp.Compare(a.Name, b.Name))
	})
	for _, sum := range sorted[:min(len(sorted), statusAgents)] {
		agents = append(agents, sum.AgentStatus)
	}
	return agents
}
