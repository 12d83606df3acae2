package watch

import (
	"time"

	"google.golang.org/protobuf/proto"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store"
)

// holderWatch adds the holder itself to a watch of one member's claims. A nil one adds nothing.
type holderWatch struct {
	filter MemberFilter
	sub    *subscriber
	sent   *memberEvent
}

// changed returns the channel that wakes the watch when the member may have changed.
func (w *holderWatch) changed() <-chan struct{} {
	if w == nil {
		return nil
	}
	return w.sub.wake
}

// next returns the member if it differs from when it was last returned, or else nil.
func (w *holderWatch) next(s *store.Snapshot) *memberEvent {
	if w == nil {
		return nil
	}
	event := &memberEvent{Type: tenurev1.WatchMembersResponse_Event_REMOVED, Member: &tenurev1.Member{Uid: w.filter.UID}}
	if members := w.filter.members(s, time.Now()); len(members) > 0 {
		event = &memberEvent{Type: tenurev1.WatchMembersResponse_Event_CHANGED, Member: members[0]}
	}
	if proto.Equal(event, w.sent) {
		return nil
	}
	w.sent = event
	return event
}
