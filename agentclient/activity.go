package agentclient

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/agentclient/internal/tokenless"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Status returns what the member last heard of itself: its activity, and if it is paused,
// by whom and until when. It waits while the member is not registered, and asks no server.
func (m *Member) Status(ctx context.Context) (*tenurev1.Member, error) {
	r, err := m.registration(ctx)
	if err != nil {
		return nil, err
	}
	t := r.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	return proto.CloneOf(t.machine.Member()), nil
}

// WhileActive calls fn whenever the member is active, with a token that is greater than that of
// every earlier activation in the agent. In a SINGLE_ACTIVE agent, that is leader election.
//
// The context given to fn ends when the member is paused or loses its lease. The member confirms
// a pause once fn has returned, and calls fn again when it is next active. WhileActive returns
// when ctx ends, when the member stops, or with fn's result if fn returns of its own accord.
//
// Only a pause or a new uid brings a new token. So a member that misses its deadline while it is active,
// and has called fn, does not resume: it registers again, and its holds end.
func (m *Member) WhileActive(ctx context.Context, fn func(ctx context.Context, token int64) error) error {
	for {
		r, err := m.registration(ctx)
		if err != nil {
			return err
		}
		active := beginActiveWork(ctx, r.tracker)
		if active == nil {
			continue
		}
		err = runActiveWork(ctx, r.tracker, active, fn)
		if active.ctx.Err() == nil {
			return err
		}
		if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, context.Cause(active.ctx)) {
			r.log.WarnContext(ctx, "the active member's work failed as it stopped", "error", err)
		}
	}
}

// beginActiveWork waits for an activation and counts a call under it. It returns nil if ctx or the registration ends first.
func beginActiveWork(ctx context.Context, t *tracker) *activation {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.err() == nil {
		if t.active != nil {
			t.running.add()
			t.applyLocked(&holds.ActiveWorkStarted{Tokenless: tokenless.Marked(ctx)})
			return t.active
		}
		if t.awaitUnlocked(ctx, t.activated.next()) != nil {
			break
		}
	}
	return nil
}

func runActiveWork(ctx context.Context, t *tracker, active *activation, fn func(context.Context, int64) error) error {
	defer func() {
		t.apply(&holds.ActiveWorkReturned{})
		t.running.done()
	}()
	bounded, cancel := within(ctx, active.ctx)
	defer cancel()
	return fn(bounded, active.token)
}

// watchActivity brings news of the member's activity sooner than the next heartbeat would, until the lease ends.
// The watch of claims does that too, so this is for an external member, or a server that is too old for that.
func watchActivity(t *tracker) {
	ctx := t.lease.ctx
	request := &tenurev1.WatchMembersRequest{Agent: t.agent, MemberUid: t.uid}
	for ctx.Err() == nil {
		err := t.client.followMembers(ctx, request, t.ownWatch(), func(message *tenurev1.WatchMembersResponse, _ bool) bool {
			for _, event := range message.GetEvents() {
				seeMember(t, event)
			}
			return true
		})
		t.waitAfterRefusedWatch(ctx, err)
	}
}

func seeMember(t *tracker, event *tenurev1.WatchMembersResponse_Event) {
	member := event.GetMember()
	removed := event.GetType() == tenurev1.WatchMembersResponse_Event_REMOVED
	if removed || member.GetEvicted() || member.GetActivity() == tenurev1.Member_ACTIVITY_UNSPECIFIED {
		t.requestHeartbeat() // Its refusal ends the lease, and says why.
	} else {
		t.apply(&holds.MemberSeen{Member: member})
	}
}
