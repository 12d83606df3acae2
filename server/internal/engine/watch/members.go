package watch

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/store"
)

// MemberFilter selects members. An empty field means any.
type MemberFilter struct {
	Agent, UID string
	Quiet      bool // as in WatchMembersRequest
}

type memberEvent = tenurev1.WatchMembersResponse_Event

// Members sends the members that match a filter, and then each one again when
// it changes. Much of a member is derived from the time and from its peers, so it
// compares what it would send with what it has sent. It returns only with an error.
func (h *Hub) Members(ctx context.Context, decider *decide.Decider, f MemberFilter, send func(*tenurev1.WatchMembersResponse) error) error {
	snapshot, err := decider.Fresh(ctx)
	if err != nil {
		return err
	}
	sub, snapshot, err := h.subscribe(nil, f.topics(snapshot)...)
	if err != nil {
		return err
	}
	defer h.unsubscribe(sub)

	// Health and freezes change with time alone, so look again now and then. Every member watches
	// itself, and does not need to be told that it is dead, so those many watches look less often.
	keepalive := keepalive{quiet: f.Quiet}
	recheck := time.Second / 2
	if f.UID != "" {
		recheck = keepalive.interval()
	}
	var sent map[string]*tenurev1.Member
	for synced := false; ; synced = true {
		start := time.Now()
		var events []*memberEvent
		events, sent = changedMembers(sent, f.members(snapshot, start))
		cost := time.Since(start)
		if len(events) > 0 {
			if err := sendMembers(events, synced, send); err != nil {
				return err
			}
			keepalive.lastSent = start
		}
		if !synced || keepalive.due(0) {
			if err := send(&tenurev1.WatchMembersResponse{Synced: true}); err != nil {
				return err
			}
			keepalive.lastSent = start
		}

		time.Sleep(4 * cost) // so that one watch of a large, busy roster cannot take a whole processor
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-sub.wake:
		case <-time.After(min(recheck, keepalive.untilCheck())):
		}
		if _, snapshot, err = h.take(sub); err != nil {
			return err
		}
	}
}

func (f MemberFilter) topics(s *store.Snapshot) []topic {
	switch {
	case f.UID != "":
		// Not the roster: each of ten thousand members would wake whenever another joined.
		tx := s.Begin()
		if m, _ := tx.Member(f.UID); m != nil {
			tx.MemberNamed(m.Agent, m.Name) // Its record can change even once it is dead.
			tx.Agent(m.Agent)
		}
		return topicsOf(tx)
	case f.Agent != "":
		return []topic{{roster: f.Agent}}
	default:
		return []topic{{allRosters: true}}
	}
}

func (f MemberFilter) members(s *store.Snapshot, now time.Time) (members []*tenurev1.Member) {
	if f.UID != "" {
		if m, live := s.Member(f.UID); m != nil && read.Allows(f.Agent, m.Agent) {
			members = append(members, present.Member(s, m, live, now))
		}
		return members
	}
	for _, m := range s.Members(f.Agent, "") {
		members = append(members, present.Member(s, m, s.Live(m.Uid), now))
	}
	return members
}

// changedMembers returns the events that lead from what was sent to members. Those
// that work come last, so a reader never sees two where only one may.
func changedMembers(sent map[string]*tenurev1.Member, members []*tenurev1.Member) (events []*memberEvent, current map[string]*tenurev1.Member) {
	current = make(map[string]*tenurev1.Member, len(members))
	var gone, stopped, working []*memberEvent
	for _, m := range members {
		current[m.Uid] = m
		switch event := (&memberEvent{Type: tenurev1.WatchMembersResponse_Event_CHANGED, Member: m}); {
		case proto.Equal(m, sent[m.Uid]):
		case sent != nil && (m.Activity == tenurev1.Member_ACTIVE || m.Activity == tenurev1.Member_PAUSING):
			working = append(working, event)
		default:
			stopped = append(stopped, event)
		}
	}
	for uid, m := range sent {
		if current[uid] == nil {
			gone = append(gone, &memberEvent{Type: tenurev1.WatchMembersResponse_Event_REMOVED, Member: m})
		}
	}
	return slices.Concat(gone, stopped, working), current
}

func sendMembers(events []*memberEvent, synced bool, send func(*tenurev1.WatchMembersResponse) error) error {
	for len(events) > 0 {
		n := 0
		for bytes := 0; n < len(events) && bytes < messageBytes; n++ {
			bytes += proto.Size(events[n])
		}
		if err := send(&tenurev1.WatchMembersResponse{Events: events[:n], Synced: synced}); err != nil {
			return err
		}
		events = events[n:]
	}
	return nil
}
