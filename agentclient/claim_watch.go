package agentclient

import (
	"context"
	"time"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// claimWatch tells the machine what the server does to the member's claims. It
// runs for as long as heartbeats do, since those that announce a drain do not count without it.
type claimWatch struct {
	tracker *tracker
	behind  signal // a heartbeat has announced a drain that the watch has not shown; the tracker's lock guards it
	// watchApart starts a watch of the member itself, unless it has done so before.
	watchApart func()
}

// run opens one watch after another, until the lease ends.
func (w *claimWatch) run() {
	for w.tracker.lease.ctx.Err() == nil {
		w.follow()
	}
}

// follow passes on the messages of one watch, until the machine restarts it or the server refuses it.
func (w *claimWatch) follow() {
	t := w.tracker
	ctx, cancel := context.WithCancel(t.lease.ctx)
	defer cancel()
	filter, options := ClaimFilter{MemberUID: t.uid}, t.ownWatch()
	first := true // of a stream
	options.beforeReopen = func(ctx context.Context) {
		first = true
		t.letHeartbeatGoFirst(ctx)
	}
	t.mu.Lock()
	t.stopWatch = cancel
	t.applyLocked(&holds.WatchOpened{Now: time.Now()})
	if !t.machine.WatchesAll() {
		filter.State = tenurev1.Claim_DRAINING
		// The snapshot is nearly always empty, whereas a replica that has just started would read the changes from etcd.
		options.startOver = true
	}
	t.mu.Unlock()

	err := t.client.followClaims(ctx, filter, options, func(message *tenurev1.WatchClaimsResponse, fresh bool) bool {
		if event := message.GetMember(); event != nil {
			seeMember(t, event) // This comes first, because a new activation restarts the watch.
		} else if first {
			w.watchApart() // The server is too old to send the member.
		}
		first = false
		if ctx.Err() != nil {
			return false
		}
		t.mu.Lock() // before the clock is read, or the wait for it could revive a countdown that has run out
		t.applyLocked(&holds.WatchDelivered{Now: time.Now(), Message: message, Fresh: fresh})
		t.mu.Unlock()
		return true
	})
	t.waitAfterRefusedWatch(ctx, err)
}

// fetchDrainsWhenBehind reads the drains apart from the watch of all holds, whenever a
// heartbeat has waited a while for that watch. It returns when the lease ends.
func (w *claimWatch) fetchDrainsWhenBehind() {
	t := w.tracker
	ctx := t.lease.ctx
	for w.awaitBehind(ctx) && retry.Sleep(ctx, t.lease.ttl/20) {
		t.mu.Lock()
		stillBehind := t.machine.WatchesAll() && t.machine.HeartbeatAwaitsWatch()
		t.mu.Unlock()
		if stillBehind {
			w.fetchDrains(ctx)
		}
	}
}

// awaitBehind returns once a heartbeat waits for the watch. It reports false if ctx ended first.
func (w *claimWatch) awaitBehind(ctx context.Context) bool {
	t := w.tracker
	t.mu.Lock()
	behind := t.machine.HeartbeatAwaitsWatch()
	fallsBehind := w.behind.next()
	t.mu.Unlock()
	if !behind {
		select {
		case <-fallsBehind:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// fetchDrains reads one snapshot of the member's draining claims.
func (w *claimWatch) fetchDrains(ctx context.Context) {
	t := w.tracker
	var draining []*tenurev1.Claim
	filter := ClaimFilter{MemberUID: t.uid, State: tenurev1.Claim_DRAINING}
	err := t.client.followClaims(ctx, filter, watchOptions{}, func(message *tenurev1.WatchClaimsResponse, _ bool) bool {
		for _, event := range message.GetEvents() {
			if event.GetType() == tenurev1.WatchClaimsResponse_Event_CHANGED {
				draining = append(draining, event.GetClaim())
			}
		}
		if message.GetSynced() {
			t.mu.Lock()
			t.applyLocked(&holds.DrainsFetched{Now: time.Now(), Claims: draining, Revision: message.GetRevision()})
			t.mu.Unlock()
		}
		return !message.GetSynced()
	})
	if err != nil {
		t.waitAfterRefusedWatch(ctx, err)
	}
}
