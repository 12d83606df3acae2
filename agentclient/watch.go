package agentclient

import (
	"cmp"
	"context"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// EventType says what an event of a watch means.
type EventType string

// The types of [ClaimEvent] and [MemberEvent].
const (
	// Changed carries a claim or member that matches the filter.
	Changed EventType = "CHANGED"
	// Removed carries one that no longer matches. If the watch missed the change
	// itself, and learnt of it from a new snapshot, a claim has only its object.
	Removed EventType = "REMOVED"
	// Synced follows each complete snapshot, and carries nothing.
	Synced EventType = "SYNCED"
)

// ClaimEvent is one step of a watch.
type ClaimEvent struct {
	Type  EventType
	Claim *tenurev1.Claim
}

// WatchClaims yields the claims that match, then [Synced], then every change in order.
//
// It resumes by itself after a fault, on any endpoint. If the server no longer has the
// changes that it missed, it yields a new snapshot, [Removed] for all that went away, and
// [Synced] again. The sequence ends with an error when ctx ends or the server refuses it.
func (c *Client) WatchClaims(ctx context.Context, filter ClaimFilter) iter.Seq2[ClaimEvent, error] {
	return func(yield func(ClaimEvent, error) bool) {
		view := newView[Object](func(kind EventType, claim *tenurev1.Claim) bool {
			return yield(ClaimEvent{Type: kind, Claim: claim}, nil)
		})
		err := c.followClaims(ctx, filter, watchOptions{}, func(message *tenurev1.WatchClaimsResponse, fresh bool) bool {
			if !view.begin(fresh, message.GetSynced()) {
				return false
			}
			for _, event := range message.GetEvents() {
				claim := event.GetClaim()
				removed := event.GetType() == tenurev1.WatchClaimsResponse_Event_REMOVED
				if claim.GetConfig() != nil {
					claim.Config = proto.CloneOf(claim.GetConfig()) // The reader may change it.
				}
				if !view.tell(api.ObjectFromProto(claim.GetObject()).Canonical(), removed, claim, &tenurev1.Claim{Object: claim.GetObject()}) {
					return false
				}
			}
			return true
		})
		if err != nil {
			yield(ClaimEvent{}, err)
		}
	}
}

// followClaims keeps a watch going across faults. fresh marks the first message of a
// snapshot. It returns nil if handle stopped it by returning false. The claims' configs are shared.
func (c *Client) followClaims(
	ctx context.Context, filter ClaimFilter, options watchOptions, handle func(message *tenurev1.WatchClaimsResponse, fresh bool) bool,
) error {
	var cursor string
	var fresh bool
	var configs numberedConfigs
	var malformed error
	open := func(ctx context.Context, conn grpc.ClientConnInterface) (grpc.ServerStreamingClient[tenurev1.WatchClaimsResponse], error) {
		fresh = cursor == ""
		configs = nil
		request := &tenurev1.WatchClaimsRequest{
			Agent: filter.Agent, MemberUid: filter.MemberUID, State: filter.State, Reason: filter.Reason,
			Cluster: filter.Cluster, Group: filter.Group, Kind: filter.Kind, Namespace: filter.Namespace,
			Policy: filter.Policy.Proto(), Pending: filter.Pending, Reported: filter.Reported, NameContains: filter.NameContains,
			Aspect: filter.Aspect, WithAspects: !filter.PlainOnly, WithSlots: !filter.PlainOnly,
			Cursor: cursor, NumberConfigs: true, Quiet: options.quiet, WithMember: options.withMember,
		}
		if err := c.format.require(ctx, conn, newFieldIn(request)); err != nil {
			return nil, err
		}
		return tenurev1.NewClaimServiceClient(conn).WatchClaims(ctx, request)
	}
	err := keepStreaming(ctx, c, open, options, func(message *tenurev1.WatchClaimsResponse) bool {
		for _, event := range message.GetEvents() {
			malformed = configs.fillIn(event.GetClaim())
			if malformed != nil {
				return false
			}
		}
		if message.GetCursor() != "" && !options.startOver {
			cursor = message.GetCursor()
		}
		more := handle(message, fresh)
		fresh = false
		return more
	}, func() { cursor = "" })
	return cmp.Or(err, malformed)
}
