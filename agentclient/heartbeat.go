package agentclient

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// maxProbeInterval lets a member with a long lease go on soon after an outage.
const maxProbeInterval = 5 * time.Second

const maxHeartbeatTick = 100 * time.Millisecond

// heartbeater sends a member's heartbeats. The machine decides which of them renew the lease.
type heartbeater struct {
	tracker     *tracker
	reporter    *reporter
	watchBehind *signal // fired when one cannot count yet
	answered    bool    // the last one that came to an end was acknowledged
}

// run sends heartbeats until the lease ends. One leaves after a quarter of the TTL and
// has a fifth to be answered, so two silent endpoints in a row still leave time for a third.
func (h *heartbeater) run() {
	lease := h.tracker.lease
	sent := lease.origin
	for h.awaitNext(time.Until(nextHeartbeat(sent, lease.ttl))) {
		sent = h.sendUntilAnswered()
	}
}

// nextHeartbeat returns when the heartbeat after one is due. It is rounded down to a tick of the wall clock, so that
// a fleet's heartbeats reach a server in groups. Waking up for each would cost the server more than answering it.
func nextHeartbeat(sent time.Time, ttl time.Duration) time.Time {
	due := sent.Add(ttl/4 - rand.N(ttl/40)) // A little early at random, so that a fleet falls out of step.
	tick := min(ttl/50, maxHeartbeatTick)
	return due.Add(-time.Duration(due.UnixNano()) % tick) // Truncate would drop the monotonic reading.
}

// awaitNext waits until the next heartbeat is due or asked for, and reports false if the lease has ended.
func (h *heartbeater) awaitNext(due time.Duration) bool {
	t := h.tracker
	select {
	case <-time.After(due):
	case <-t.heartbeatNow:
	case <-t.lease.ctx.Done():
	}
	return t.lease.ctx.Err() == nil
}

// sendUntilAnswered tries until a heartbeat is acknowledged or the lease ends, and returns when it sent the last.
func (h *heartbeater) sendUntilAnswered() time.Time {
	t := h.tracker
	backoff := retry.Backoff{Max: min(t.lease.ttl/20, time.Second)}
	for failures := 0; ; failures++ {
		sent := time.Now()
		err := h.send(sent, failures > 0)
		if err == nil || t.lease.ctx.Err() == nil {
			h.answered = err == nil
		}
		if err == nil {
			return sent
		}
		t.lease.endIfFatal(err)
		if failures == 0 && t.lease.ctx.Err() == nil {
			t.log.Warn("heartbeat failed; trying again", "error", err)
		}
		if failures > 0 && api.ReasonOf(err) == api.ReasonStoreUnavailable {
			// Moving has not helped, so the whole fleet may be trying, at the cost of a connection each time.
			retry.Sleep(t.lease.ctx, min(t.lease.remaining()/5, retry.Jitter(outagePause)))
		}
		if !backoff.Wait(t.lease.ctx) {
			return sent
		}
	}
}

// timeout is how long one heartbeat may take.
func (h *heartbeater) timeout() time.Duration {
	t := h.tracker
	if t.client.conn.Len() == 1 {
		return min(t.lease.ttl/3, maxAttempt) // With nowhere else to go, a slow server gets more time.
	}
	return min(t.lease.ttl/5, maxAttempt)
}

func (h *heartbeater) send(sent time.Time, failing bool) error {
	t := h.tracker
	t.mu.Lock()
	known := t.machine.Member()
	pause := t.machine.PauseToConfirm()
	leaving := leavingShares(t)
	t.mu.Unlock()
	if leaving {
		h.reporter.markUnhealthy()
	}

	// Reports and confirmations are writes, which can fail where a renewal would not. Once time is short, the lease comes first.
	request := &tenurev1.HeartbeatRequest{MemberUid: t.uid}
	ampleTime := t.lease.remaining() > t.lease.ttl/2
	if ampleTime {
		request.Report = h.reporter.takeUnsent()
	}
	if ampleTime || !failing {
		request.StoppedToken = pause
	}

	reply, err := h.call(t.lease.ctx, request)
	if request.GetReport() != nil {
		h.reporter.noteResult(t.log, request.GetReport(), err)
	}
	if err != nil {
		return err
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.applyLocked(&holds.HeartbeatAnswered{Sent: sent, Now: time.Now(), Known: known, StoppedToken: request.GetStoppedToken(), Reply: reply})
	t.busy = reply.GetBusy()
	t.answered.fire()
	if t.machine.HeartbeatAwaitsWatch() {
		h.watchBehind.fire()
	}
	return nil
}

// call makes one try. The next goes to another endpoint if this one is silent or unavailable.
func (h *heartbeater) call(ctx context.Context, request *tenurev1.HeartbeatRequest, options ...grpc.CallOption) (reply *tenurev1.HeartbeatResponse, err error) {
	err = h.tracker.client.attempt(ctx, h.timeout(), func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
		reply, err = tenurev1.NewMemberServiceClient(conn).Heartbeat(ctx, request, options...)
		return err
	})
	return reply, err
}

// probe sends plain heartbeats after the deadline has passed, until one gets a verdict or ctx ends.
//
// In an outage a whole fleet does this, and each try costs a connection. So the tries grow rarer than heartbeats
// are, though not so rare that the lease could run out between two. Endpoints that are down are passed over at once.
func (h *heartbeater) probe(ctx context.Context) (reply *tenurev1.HeartbeatResponse, sent time.Time, err error) {
	t := h.tracker
	interval := t.lease.ttl / 20
	passedOver := 0
	for {
		var reached peer.Peer
		sent = time.Now()
		reply, err = h.call(ctx, &tenurev1.HeartbeatRequest{MemberUid: t.uid}, grpc.Peer(&reached))
		if !retry.Transient(err) {
			return reply, sent, err
		}
		if reached.Addr == nil && passedOver < t.client.conn.Len()-1 {
			passedOver++
			continue
		}
		passedOver = 0
		interval = min(2*interval, t.lease.ttl/3, maxProbeInterval)
		if !retry.Sleep(ctx, retry.Jitter(interval)-time.Since(sent)) {
			return nil, sent, ctx.Err()
		}
	}
}

// leavingShares reports whether a SHARDED member is stopping, and has work to wait for first. Such a member
// says that it is unhealthy, so that its idle objects need not wait for its slowest call. It needs the tracker's lock.
func leavingShares(t *tracker) bool {
	return t.machine.BusyInShares() && errors.Is(t.err(), ErrStopped)
}
