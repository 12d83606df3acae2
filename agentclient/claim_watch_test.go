package agentclient_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

func TestDrainsOvertakeAWatchThatIsBehind(t *testing.T) {
	t.Parallel()
	address := servertest.Start(t).GRPCAddr()
	ctx, operator := bounded(t), connect(t, address)
	var behind atomic.Bool
	catchUp := make(chan struct{})
	delay := func(message *tenurev1.WatchClaimsResponse) {
		if !behind.Load() {
			return
		}
		select {
		case <-catchUp:
		case <-ctx.Done():
		}
		// Without what ended it, a hold that is wrongly adopted lasts long enough to be seen.
		message.Events = slices.DeleteFunc(message.Events, func(event *tenurev1.WatchClaimsResponse_Event) bool {
			return event.GetClaim().GetState() != tenurev1.Claim_HELD
		})
	}
	client := connect(t, address, steerWatches(func(request *tenurev1.WatchClaimsRequest) gate {
		if request.GetState() == tenurev1.Claim_DRAINING {
			return nil
		}
		return delay
	}))
	member, giver := start(t, client, agentclient.MemberConfig{Agent: "a", TTL: 8 * time.Second}), join(t, operator, "b")
	events, uid := holds(t, member), uidOf(t, member)
	give := func(name string) {
		must(t, acquire(t, giver, name).Transfer(ctx, agentclient.Successor{Agent: "a", MemberUID: uid}))
	}
	give("known")
	wantEvent(t, events, agentclient.Gained)
	known := acquire(t, member, "known")

	behind.Store(true)
	give("unknown")
	revoke(t, operator, "unknown")
	revoke(t, operator, "known")
	wantError(t, awaitEnd(known.Context(), t), agentclient.ErrDrained)
	wantEvent(t, events, agentclient.Lost)
	eventually(t, "the unknown hold is given up", func() bool { return stored(t, operator, "unknown").GetState() == tenurev1.Claim_FREE })

	give("after")
	close(catchUp)
	if got := wantEvent(t, events, agentclient.Gained); got.Object.Name != "after" {
		t.Errorf("got %+v after it was given up", got)
	}
	eventually(t, "the member forgets the unknown hold", func() bool { return !known.Remembers(object("unknown")) })
	if got := uidOf(t, member); got != uid {
		t.Errorf("the member lost its lease, and is %s instead of %s", got, uid)
	}
}
