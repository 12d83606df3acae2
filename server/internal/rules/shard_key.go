package rules

import (
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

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

// drainUnlessKeyIsHere keeps a new key from leaving the holder a claim that it would not be granted.
// It drains even if nobody can take the claim yet, or two members could each bring one to the same key.
func (r Record) drainUnlessKeyIsHere(v View, formerKey string, now time.Time) {
	if r.ShardKey == formerKey || !Sharded(v, r.Summary()) {
		return
	}
	if r.assignee(v).GetUid() != r.HolderUid || r.keyHolderOtherThan(v, r.HolderUid) != nil {
		r.beginDrain(v, tenurev1.Claim_REBALANCED, now)
	}
}
