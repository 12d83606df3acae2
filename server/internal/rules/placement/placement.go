// Package placement decides whose share each bucket of a SHARDED agent is in.
//
// [Next] is a pure function. It makes the next placement from the last, and moves a bucket only for one of three reasons:
//
//   - Its member has left. The whole share goes to a member that has none, or else is spread over the lightest.
//   - A member has joined. It takes from the heaviest until it has about the mean.
//   - Its member has more than the bound: a tenth above the mean or, if that is more, the heaviest bucket above it.
//     That one sheds as little as will do.
package placement

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// Input is all that a placement depends on, beside the last one.
type Input struct {
	Ready        []string // the names of the members that can have a share, the oldest first
	Weights      *storeinfo.Weights
	Delay, Grace time.Duration // the agent's rebalanceDelay and rejoinGrace
	Now          time.Time
}

// Next returns the placement that follows last, which may be nil. It returns last itself if nothing is to change.
func Next(last *storev1.Placement, in Input) *storev1.Placement {
	if last == nil && len(in.Ready) == 0 {
		return nil
	}
	var t *table
	if last == nil {
		t = byBids(in)
	} else {
		t = load(last, in.Weights)
	}
	t.followRoster(in)
	t.handOnLeaversShares(in.Now)
	t.balance()
	if next := t.store(); !proto.Equal(next, last) {
		return next
	}
	return last
}

// ShareOf returns the share that a bucket is in.
func ShareOf(p *storev1.Placement, bucket storeinfo.Bucket) *storev1.Placement_Share {
	return p.GetShares()[p.GetOwners()[bucket]]
}

// Covers reports whether a placement, which may be nil, was made for exactly these ready members.
func Covers(p *storev1.Placement, ready []string) bool {
	present := make(map[string]bool, len(ready))
	for _, s := range p.GetShares() {
		if !s.GetLeft() {
			present[s.GetName()] = true
		}
	}
	return len(present) == len(ready) && !slices.ContainsFunc(ready, func(name string) bool { return !present[name] })
}

// WaitEnds reports whether a delay or a grace ends after one time, and by another.
func WaitEnds(p *storev1.Placement, after, by time.Time) bool {
	return slices.ContainsFunc(p.GetShares(), func(s *storev1.Placement_Share) bool {
		end := max(s.GetDelayEnd(), s.GetGraceEnd()) // A share has at most one of them.
		return end > after.UnixMilli() && end <= by.UnixMilli()
	})
}
