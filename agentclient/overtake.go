package agentclient

import (
	"context"

	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// A heartbeat counts only once the member has acted on the drains that it announced. In the watch
// of all holds, a drain can queue behind any number of grants and changes of config, for longer than
// the lease lasts. So while a heartbeat waits for that watch, the member fetches the drains by themselves.
//
// The watch is then behind what the member knows, and may yet show as held what has drained. The slots
// of those drains stay until it has caught up, so that their spent tokens keep such a hold from being adopted.

// overtakeWatch fetches the drains whenever a heartbeat waits for them, until the lease ends.
func (r *registration) overtakeWatch() {
	ctx := r.lease.ctx
	for r.awaitUncountedBeat(ctx) && retry.Sleep(ctx, r.lease.ttl/20) {
		r.mu.Lock()
		behind := r.audit.wide && len(r.uncounted) > 0
		r.mu.Unlock()
		if behind {
			r.fetchDrains(ctx)
		}
	}
}

// awaitUncountedBeat returns once a heartbeat waits for the watch. It reports false if ctx ended first.
func (r *registration) awaitUncountedBeat(ctx context.Context) bool {
	r.mu.Lock()
	waiting := len(r.uncounted) > 0
	next := r.audit.awaited.next()
	r.mu.Unlock()
	if !waiting {
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// fetchDrains reads one snapshot of the member's draining claims, and acts on it.
func (r *registration) fetchDrains(ctx context.Context) {
	var draining []*tenurev1.Claim
	filter := ClaimFilter{MemberUID: r.uid, State: tenurev1.Claim_DRAINING}
	err := r.client.followClaims(ctx, filter, func(message *tenurev1.WatchClaimsResponse, _ bool) bool {
		for _, event := range message.GetEvents() {
			if event.GetType() == tenurev1.WatchClaimsResponse_Event_CHANGED {
				draining = append(draining, event.GetClaim())
			}
		}
		if message.GetSynced() {
			r.heedFetchedDrains(draining, message.GetRevision())
		}
		return !message.GetSynced()
	})
	if err != nil {
		r.watchFailed(ctx, err)
	}
}

func (r *registration) heedFetchedDrains(draining []*tenurev1.Claim, revision int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if revision <= r.audit.acted {
		return
	}
	for _, claim := range draining {
		s := r.slot(api.ObjectFromProto(claim.GetObject()))
		if !s.aheadOfWatch {
			s.aheadOfWatch = true
			r.audit.ahead = append(r.audit.ahead, s)
		}
		r.learn(s, claim)
		r.settle(s)
	}
	r.audit.acted = revision
	r.countBeats()
}

// watchCaughtUp lets go of the slots that fetched drains have kept. It needs the registration's lock.
func (r *registration) watchCaughtUp() {
	for _, s := range r.audit.ahead {
		s.aheadOfWatch = false
		r.settle(s)
	}
	r.audit.ahead = nil
}
