package rules

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
)

const (
	conflictRetention  = time.Hour
	maxStoredConflicts = 50_000
)

// IsConflict reports whether a refusal of one of agent's members counts as a conflict.
func IsConflict(refusal *api.Error, agent string) bool {
	return refusal.Reason == api.ReasonSourceConflict || refusal.Reason == api.ReasonClaimHeld && refusal.Agent != agent
}

// ConflictExpired reports whether a conflict, which may be nil, is too old to count.
func ConflictExpired(c *storev1.Conflict, now time.Time) bool {
	return now.Sub(time.UnixMilli(c.GetLastTime())) >= conflictRetention
}

// AddConflict returns the sum of a stored conflict, which may be nil, and a replica's latest count of it.
// It returns nil for a new conflict if the store has too many already.
func AddConflict(stored, latest *storev1.Conflict, storedConflicts int, now time.Time) *storev1.Conflict {
	if stored == nil && storedConflicts >= maxStoredConflicts {
		return nil
	}
	sum := proto.CloneOf(latest)
	if !ConflictExpired(stored, now) {
		sum.Count += stored.GetCount()
		sum.LastTime = max(sum.LastTime, stored.GetLastTime())
	}
	return sum
}
