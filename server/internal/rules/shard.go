package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules/placement"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// Sharded reports whether a claim is shared out, so that the server chooses its holder.
func Sharded(v View, s storeinfo.Summary) bool {
	return storeinfo.Durable(s) && v.Agent(s.Agent).GetMode() == tenurev1.Agent_SHARDED
}

// Misplaced reports whether a shared-out claim should leave its holder, or be granted to a member.
// A holder keeps what nobody else can take, unless it has left and its share is being kept for it.
func Misplaced(v View, s storeinfo.Summary, bucket storeinfo.Bucket, isAspect bool) bool {
	if !Sharded(v, s) {
		return false
	}
	if assignee := Assignee(v, s.Agent, bucket, isAspect); assignee != nil {
		return assignee.GetUid() != s.HolderUID
	}
	share := storedShare(v, s.Agent, bucket)
	if s.HolderUID == "" || share.GetGraceEnd() == 0 {
		return false
	}
	holder, _ := v.Member(s.HolderUID)
	return holder.GetName() == share.GetName()
}

func (r Record) misplaced(v View) bool {
	summary := r.Summary()
	return Sharded(v, summary) && Misplaced(v, summary, r.bucket(), r.Object.Aspect != "")
}

func (r Record) bucket() storeinfo.Bucket { return storeinfo.BucketOf(r.Object, r.ShardKey) }

func (r Record) assignee(v View) *storev1.Member {
	return Assignee(v, r.Agent, r.bucket(), r.Object.Aspect != "")
}

// Assignee returns the member of a SHARDED agent that should hold a bucket's claims, or nil if that member cannot take them now.
//
// In format 1, and until an agent's first placement is stored, the members bid for the bucket by their
// names. If the bucket's member does not know aspects, those that do bid for its aspects in the same way.
func Assignee(v View, agent string, bucket storeinfo.Bucket, isAspect bool) *storev1.Member {
	var m *storev1.Member
	if share := storedShare(v, agent, bucket); share == nil {
		m = highestBidder(v, agent, bucket, mayHaveShare)
	} else {
		m = readyMember(v, agent, share.GetName())
	}
	if m == nil || !isAspect || m.GetKnowsAspects() {
		return m
	}
	return cmp.Or(highestBidder(v, agent, bucket, func(m *storev1.Member) bool { return mayHaveShare(m) && m.GetKnowsAspects() }), m)
}

func highestBidder(v View, agent string, bucket storeinfo.Bucket, mayBid func(*storev1.Member) bool) *storev1.Member {
	names := namesOf(v.Roster(agent), mayBid)
	if len(names) == 0 {
		return nil
	}
	return readyMember(v, agent, names[placement.HighestBidder(names, bucket)])
}

func readyMember(v View, agent, name string) *storev1.Member {
	if m, live := v.MemberNamed(agent, name); live && mayHaveShare(m) {
		return m
	}
	return nil
}

// storedShare returns nil if the agent has no placement.
func storedShare(v View, agent string, bucket storeinfo.Bucket) *storev1.Placement_Share {
	if p := v.Placement(agent); p != nil {
		return placement.ShareOf(p, bucket)
	}
	return nil
}

func mayHaveShare(m *storev1.Member) bool { return mayHold(m) && !m.GetReport().GetUnhealthy() }

// ReadyNames returns the names of the members of an agent that can have a share.
func ReadyNames(v View, agent string) []string { return namesOf(v.Roster(agent), mayHaveShare) }

func namesOf(roster []*storev1.Member, keep func(*storev1.Member) bool) []string {
	names := make([]string, 0, len(roster))
	for _, m := range roster {
		if keep(m) {
			names = append(names, m.GetName())
		}
	}
	return names
}

// NextPlacement returns the placement that follows a SHARDED agent's last, which is that one unless there is something to store.
func NextPlacement(a *storev1.Agent, last *storev1.Placement, roster []*storev1.Member, weights *storeinfo.Weights, now time.Time) *storev1.Placement {
	oldestFirst := slices.SortedFunc(slices.Values(roster), func(x, y *storev1.Member) int { return cmp.Compare(x.GetSeniority(), y.GetSeniority()) })
	return placement.Next(last, placement.Input{
		Ready: namesOf(oldestFirst, mayHaveShare), Weights: weights, Delay: RebalanceDelay(a), Grace: RejoinGrace(a), Now: now,
	})
}

// checkAssigned refuses a shared-out claim to a member unless it is in that member's share, and free to go there.
func (r Record) checkAssigned(v View, m *storev1.Member) error {
	if assignee := r.assignee(v); assignee.GetUid() != m.GetUid() {
		return r.notAssigned(v, assignee)
	}
	other := r.keyHolderOtherThan(v, m.GetUid())
	if other == nil || r.HolderUid != "" {
		return nil
	}
	err := r.refusal(api.ReasonClaimHeld, "%s has the shard key %q, and member %q of agent %q has yet to let go of that key's claims; wait for it",
		r.Object, r.ShardKey, other.GetName(), r.Agent)
	err.MemberName = other.GetName()
	return err
}

func (r Record) notAssigned(v View, assignee *storev1.Member) error {
	var err *api.Error
	switch share := storedShare(v, r.Agent, r.bucket()); {
	case assignee != nil:
		err = r.refusal(api.ReasonNotAssigned, "%s is in the share of member %q of agent %q; leave it to that member", r.Object, assignee.GetName(), r.Agent)
	case len(ReadyNames(v, r.Agent)) == 0:
		err = r.refusal(api.ReasonNotAssigned, "%s is in nobody's share, because agent %q has no ready member; report this one healthy", r.Object, r.Agent)
	default:
		err = r.refusal(api.ReasonNotAssigned,
			"%s is in the share of member %q of agent %q, which has left; it is handed on when that name returns, or the agent's rejoinGrace ends",
			r.Object, share.GetName(), r.Agent)
	}
	err.MemberName = assignee.GetName()
	return err
}
