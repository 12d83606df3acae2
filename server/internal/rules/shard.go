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
func Misplaced(v View, s storeinfo.Summary, bucket storeinfo.Bucket) bool {
	if !Sharded(v, s) {
		return false
	}
	if assignee := Assignee(v, s.Agent, bucket); assignee != nil {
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
	return storeinfo.Durable(r.Summary()) && Misplaced(v, r.Summary(), r.bucket())
}

func (r Record) bucket() storeinfo.Bucket { return storeinfo.BucketOf(r.Object, r.ShardKey) }

// Assignee returns the member of a SHARDED agent whose share a bucket is in, or nil if that member cannot take it now.
// In format 1, and until an agent's first placement is stored, the members bid for the bucket by their names.
func Assignee(v View, agent string, bucket storeinfo.Bucket) *storev1.Member {
	name := storedShare(v, agent, bucket).GetName()
	if name == "" {
		ready := ReadyNames(v, agent)
		if len(ready) == 0 {
			return nil
		}
		name = ready[placement.HighestBidder(ready, bucket)]
	}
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
func ReadyNames(v View, agent string) []string { return readyNames(v.Roster(agent)) }

func readyNames(roster []*storev1.Member) []string {
	names := make([]string, 0, len(roster))
	for _, m := range roster {
		if mayHaveShare(m) {
			names = append(names, m.GetName())
		}
	}
	return names
}

// NextPlacement returns the placement that follows a SHARDED agent's last, which is that one unless there is something to store.
func NextPlacement(a *storev1.Agent, last *storev1.Placement, roster []*storev1.Member, weights *storeinfo.Weights, now time.Time) *storev1.Placement {
	oldestFirst := slices.SortedFunc(slices.Values(roster), func(x, y *storev1.Member) int { return cmp.Compare(x.GetSeniority(), y.GetSeniority()) })
	return placement.Next(last, placement.Input{
		Ready: readyNames(oldestFirst), Weights: weights, Delay: RebalanceDelay(a), Grace: RejoinGrace(a), Now: now,
	})
}

// keyHolderOtherThan returns a member that still holds another claim with the record's shard key, or nil.
// Related objects must not be worked on in two places, so the next member waits until the last has let go of them all.
func (r Record) keyHolderOtherThan(v View, uid string) *storev1.Member {
	if r.ShardKey == "" {
		return nil
	}
	for _, holder := range v.KeyHolders(r.Agent, r.ShardKey, r.Object) {
		if holder != uid && !HoldsHaveEnded(v, holder) {
			m, _ := v.Member(holder)
			return m
		}
	}
	return nil
}

// checkAssigned refuses a shared-out claim to a member unless it is in that member's share, and free to go there.
func (r Record) checkAssigned(v View, m *storev1.Member) error {
	if assignee := Assignee(v, r.Agent, r.bucket()); assignee.GetUid() != m.GetUid() {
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

// checkShardKey refuses a key for a claim that would not be shared out.
func checkShardKey(v View, agent, shardKey string, durable bool) error {
	switch {
	case shardKey == "":
		return nil
	case v.Agent(agent).GetMode() != tenurev1.Agent_SHARDED:
		return api.Invalid("shardKey", "is for claims that are shared out, and agent %q is not SHARDED; leave it out", agent)
	case !durable:
		return api.Invalid("shardKey", "is for claims that are shared out, and a plain claim is not; make it sticky, or leave the key out")
	default:
		return nil
	}
}
