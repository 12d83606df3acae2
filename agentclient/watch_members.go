package agentclient

import (
	"context"
	"iter"

	"google.golang.org/grpc"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// MemberEvent is one step of [Client.WatchMembers]. A [Removed] member is as it was last seen.
type MemberEvent struct {
	Type   EventType
	Member *tenurev1.Member
}

// WatchMembers yields the members that match, then [Synced], then
// each member again when it changes. Changes in quick succession may arrive as one.
//
// After a fault it yields a new snapshot, [Removed] for all that went away, and [Synced]
// again. The sequence ends with an error when ctx ends or the server refuses it.
func (c *Client) WatchMembers(ctx context.Context, filter MemberFilter) iter.Seq2[MemberEvent, error] {
	return func(yield func(MemberEvent, error) bool) {
		view := newView[string](func(kind EventType, member *tenurev1.Member) bool {
			return yield(MemberEvent{Type: kind, Member: member}, nil)
		})
		err := c.followMembers(ctx, &tenurev1.WatchMembersRequest{Agent: filter.Agent}, watchOptions{}, func(message *tenurev1.WatchMembersResponse, fresh bool) bool {
			if !view.begin(fresh, message.GetSynced()) {
				return false
			}
			for _, event := range message.GetEvents() {
				member := event.GetMember()
				removed := event.GetType() == tenurev1.WatchMembersResponse_Event_REMOVED
				if !view.tell(member.GetUid(), removed, member, member) {
					return false
				}
			}
			return true
		})
		if err != nil {
			yield(MemberEvent{}, err)
		}
	}
}

// followMembers is like followClaims, but every stream starts with a snapshot.
func (c *Client) followMembers(
	ctx context.Context, request *tenurev1.WatchMembersRequest, options watchOptions, handle func(message *tenurev1.WatchMembersResponse, fresh bool) bool,
) error {
	request.Quiet = options.quiet
	var fresh bool
	open := func(ctx context.Context, conn grpc.ClientConnInterface) (grpc.ServerStreamingClient[tenurev1.WatchMembersResponse], error) {
		fresh = true
		return tenurev1.NewMemberServiceClient(conn).WatchMembers(ctx, request)
	}
	return keepStreaming(ctx, c, open, options, func(message *tenurev1.WatchMembersResponse) bool {
		more := handle(message, fresh)
		fresh = false
		return more
	}, func() {})
}
