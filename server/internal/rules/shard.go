package rules

import (
	"github.com/cespare/xxhash/v2"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// buckets is how many shares there are to hand out. Replicas of different releases
// must agree on the assignee, so neither it nor the hashes below may change.
const buckets = 4096

// Sharded reports whether the server chooses a claim's holder.
func Sharded(v View, s storeinfo.Summary) bool {
	return (s.Sticky || s.Policy.Name != "") && v.Agent(s.Agent).GetMode() == tenurev1.Agent_SHARDED
}

// Misplaced reports whether a sharded claim should go to a member that does not have it.
func Misplaced(v View, s storeinfo.Summary, object api.Object) bool {
	if !Sharded(v, s) {
		return false
	}
	assignee := Assignee(v, s.Agent, object)
	return assignee != nil && assignee.GetUid() != s.HolderUID
}

// Assignee returns the member of a SHARDED agent whose share an object is in, or nil
// if none can take it. Each member bids for the object's bucket and the highest bid
// wins, so a join or a leave moves only that member's share. Bids go by name, so a
// member that restarts under its old name gets its old share back.
func Assignee(v View, agent string, object api.Object) (best *storev1.Member) {
	bucket := bucketOf(object)
	var highest uint64
	for _, m := range v.Roster(agent) {
		if !mayHold(m) || m.GetReport().GetUnhealthy() {
			continue
		}
		if bid := scramble(xxhash.Sum64String(m.GetName()) + scramble(bucket)); best == nil || bid > highest {
			best, highest = m, bid
		}
	}
	return best
}

func bucketOf(object api.Object) uint64 {
	o := object.Canonical()
	var sum uint64
	for _, part := range [...]string{o.Cluster, o.Group, o.Kind, o.Namespace, o.Name} {
		sum = scramble(sum + xxhash.Sum64String(part))
	}
	return sum % buckets
}

// scramble is the finalizer of SplitMix64: every bit of x affects every bit of the result.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (r Record) notAssigned(assignee *storev1.Member) error {
	err := r.refusal(api.ReasonNotAssigned, "%s is in the share of member %q of agent %q; leave it to that member", r.Object, assignee.GetName(), r.Agent)
	if assignee == nil {
		err = r.refusal(api.ReasonNotAssigned, "%s is in nobody's share, because agent %q has no ready member; report this one healthy", r.Object, r.Agent)
	}
	err.MemberName = assignee.GetName()
	return err
}
