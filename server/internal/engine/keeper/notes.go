package keeper

import (
	"maps"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/store"
)

// notes say when this replica last heard from each member.
//
// One lock orders a heartbeat with the decision to leave. If the heartbeat is first, the member is
// not silent. If the decision is first, the heartbeat learns which revision that write is guarded on.
type notes struct {
	clock *clock

	mu      sync.Mutex
	byUID   map[string]*note
	reviews int
}

type note struct {
	heard   time.Duration // on the clock
	leaving int64         // see rules.MayAnswer; no later heartbeat clears it
	ttl     time.Duration // 0 until the lease has been seen to list this replica
	review  int           // the last that found it still needed
}

// hear notes a heartbeat, and returns the revision on which this replica last tried to leave the lease, or 0.
func (n *notes) hear(uid string) (leaving int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	member := n.noteOf(uid)
	member.heard = n.clock.now()
	return member.leaving
}

// beginLeaving reports whether a member has been silent for its TTL. If so, it notes the revision that the write will be guarded on.
func (n *notes) beginLeaving(uid string, revision int64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	member := n.noteOf(uid)
	if !member.silent(n.clock.now()) {
		return false
	}
	member.leaving = max(member.leaving, revision)
	return true
}

// review returns the members that this replica keeps and that are silent, and those that it has heard
// and that etcd still times. It forgets all that it neither keeps nor has to detach.
//
// A forgotten note is safe to lose. A lease that does not list this replica is past any
// revision on which it tried to leave, and the count begins again if it is listed once more.
func (n *notes) review(s *store.Snapshot, id string) (silent, attached []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.reviews++
	now := n.clock.now()
	for uid, lease := range s.Leases() {
		switch {
		case lease.Lists(id):
			member := n.noteOf(uid)
			member.review = n.reviews
			if member.ttl == 0 {
				// Until the write that listed this replica, others may have answered the member on an etcd lease.
				member.heard = now
				member.ttl = ttlOf(s, uid)
			}
			if member.silent(now) {
				silent = append(silent, uid)
			}
		case lease.Attached() && n.byUID[uid] != nil:
			n.byUID[uid].review = n.reviews
			attached = append(attached, uid)
		}
	}
	maps.DeleteFunc(n.byUID, func(_ string, member *note) bool { return member.review != n.reviews })
	return silent, attached
}

func (n *notes) noteOf(uid string) *note {
	if n.byUID[uid] == nil {
		n.byUID[uid] = &note{}
	}
	return n.byUID[uid]
}

func (n *note) silent(now time.Duration) bool { return n.ttl > 0 && now-n.heard >= n.ttl }
