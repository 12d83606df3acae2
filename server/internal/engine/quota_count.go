package engine

import (
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store"
)

// lapsedClaims counts the stored records that name an agent, though it lost them when
// their holder died or was paused. The lapse of many claims takes a while to be stored.
func lapsedClaims(s *store.Snapshot, agent string) (count int) {
	for uid := range s.Holders() {
		if holder, live := s.Member(uid); live && holder.GetActivity() != tenurev1.Member_PAUSED {
			continue
		}
		for entry := range s.Entries(store.Query{HolderUID: uid}) {
			claim := entry.Summary()
			if claim.Agent != agent {
				break // A member holds for one agent only.
			}
			if !outlivesHold(claim) {
				count++
			}
		}
	}
	return count
}

// outlivesHold reports whether a claim stays with its agent when the hold ends.
func outlivesHold(claim store.Summary) bool {
	if claim.Successor != "" {
		return claim.Successor == claim.Agent
	}
	return claim.Sticky || claim.Policy.Name != ""
}
