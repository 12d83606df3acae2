package kopf

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/bridge/external"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	// lifetime is that of both the members and the entry that the bridge keeps. It outlasts a failover.
	lifetime = time.Minute
	// renewal is how often both are renewed.
	renewal = 10 * time.Second
)

// tiePrefix starts the name of the member that stands for a tie among the highest peers. Kopf pauses them and all
// below them, but the server always activates one member. This is that one, and it does no work.
const tiePrefix = api.LabelPrefix + "tie/"

func isTie(member string) bool { return strings.HasPrefix(member, tiePrefix) }

// ranksAndTies returns the rank of each live peer of several peering objects, and which of them pause each other.
func ranksAndTies(objects []entries, now time.Time) (rankOf map[string]int32, tied map[string]bool) {
	priorities, tied := map[string]*big.Int{}, map[string]bool{}
	for _, object := range objects {
		first := map[string]string{} // by priority
		for identity, e := range object.peers(now) {
			priorities[identity] = higher(priorities[identity], e.priority)
			if other, taken := first[e.priority.String()]; taken {
				tied[identity], tied[other] = true, true
			} else {
				first[e.priority.String()] = identity
			}
		}
	}
	return ranks(priorities), tied
}

// processes returns the live peers of several peering objects, the highest priority first.
// In that order, none is activated only to be paused for the next.
func processes(objects []entries, members map[string]*tenurev1.Member, now time.Time) []external.Process {
	rankOf, tied := ranksAndTies(objects, now)
	// Peers of one priority pause each other. If one of them also won a tie against
	// a member, nobody would work, so they report unhealthy, which ranks lower.
	contested := map[int32]bool{}
	for name, m := range members {
		if m.GetHealth() == tenurev1.Member_READY && !m.GetEvicted() && !tied[name] && !isTie(name) {
			contested[m.GetPriority()] = true
		}
	}
	top := int32(math.MinInt32)
	for _, rank := range rankOf {
		top = max(top, rank)
	}
	var all []external.Process
	add := func(name string, rank int32, unhealthy bool) {
		all = append(all, external.Process{Name: name, Priority: rank, Seen: now.Truncate(renewal), Report: &tenurev1.Report{Unhealthy: unhealthy}})
	}
	topIsTied := false
	for identity, rank := range rankOf {
		add(identity, rank, tied[identity] && (contested[rank] || rank == top))
		topIsTied = topIsTied || tied[identity] && rank == top
	}
	if topIsTied && !contested[top] {
		add(fmt.Sprint(tiePrefix, top), top, false)
	}
	slices.SortFunc(all, func(a, b external.Process) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(healthOrder(a), healthOrder(b)), cmp.Compare(a.Name, b.Name))
	})
	return all
}

func healthOrder(p external.Process) int {
	if p.Report.GetUnhealthy() {
		return 1
	}
	return 0
}

// leaderEntry returns the entry that stands, in one peering object, for the members that work or are about
// to, or nil. A paused member does not count: at an equal priority it would stop the winner too.
func leaderEntry(peers entries, members map[string]*tenurev1.Member, now time.Time) *entry {
	awaited, peerRanks := map[string]bool{}, map[int32]bool{}
	for name, m := range members {
		awaited[m.GetPausedBy()] = true
		if peers.include(name, m) {
			peerRanks[m.GetPriority()] = true
		}
	}
	var lead *tenurev1.Member
	for name, m := range members {
		if peers.include(name, m) || isTie(name) && peerRanks[m.GetPriority()] {
			continue // It has an entry of its own.
		}
		working := m.GetActivity() == tenurev1.Member_ACTIVE || m.GetActivity() == tenurev1.Member_PAUSING
		if (working || awaited["member "+name]) && (lead == nil || m.GetPriority() > lead.GetPriority()) {
			lead = m
		}
	}
	if lead == nil {
		return nil
	}
	// A peer's own priority may be far above its member's, and the entry must pause it all the same.
	priority := big.NewInt(int64(lead.GetPriority()))
	for name, peer := range peers {
		if m := members[name]; m.GetExternal() && m.GetPriority() <= lead.GetPriority() {
			priority = higher(priority, peer.priority)
		}
	}
	return &entry{priority: priority, lifetime: lifetime, lastSeen: now}
}

// include reports whether a member stands for one of these peers.
func (all entries) include(name string, m *tenurev1.Member) bool {
	_, listed := all[name]
	return listed && m.GetExternal()
}

// freezeEntry returns the entry that stands for an agent's freeze, or nil. It needs no bridge to last, or to end.
func freezeEntry(peers entries, freeze *tenurev1.Agent_Freeze, now time.Time) *entry {
	end := freeze.GetEndTime().AsTime()
	if !end.After(now) {
		return nil
	}
	left := end.Sub(now).Truncate(time.Second) + time.Second
	e := &entry{priority: big.NewInt(math.MaxInt32), lifetime: left, lastSeen: end.Add(-left)}
	if freeze.BelowPriority != nil {
		e.priority = big.NewInt(int64(freeze.GetBelowPriority()) - 1) // Kopf pauses for an equal priority too.
		return e
	}
	for _, peer := range peers {
		e.priority = higher(e.priority, peer.priority)
	}
	return e
}

// changes returns what to write to one peering object, by identity. Nil removes an entry.
func changes(object entries, agent *tenurev1.Agent, members map[string]*tenurev1.Member, now time.Time) map[string]*entry {
	peers, patch := object.peers(now), map[string]*entry{}
	set := func(identity string, want *entry, slack time.Duration) {
		have, present := object[identity]
		if present != (want != nil) || present && (have.priority.Cmp(want.priority) != 0 || have.deadline().Sub(want.deadline()).Abs() > slack) {
			patch[identity] = want
		}
	}
	set(api.LabelPrefix+agent.GetName(), leaderEntry(peers, members, now), renewal)
	set(api.LabelPrefix+agent.GetName()+"/freeze", freezeEntry(peers, agent.GetFreeze(), now), time.Millisecond)
	return patch
}
