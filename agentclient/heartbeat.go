package agentclient

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// keepAlive sends heartbeats until the lease ends. One leaves after a quarter of the TTL and
// has a fifth to be answered, so two silent endpoints in a row still leave time for a third.
func (r *registration) keepAlive() {
	ctx, ttl := r.lease.ctx, r.lease.ttl
	timeout := ttl / 5
	if r.client.conn.Len() == 1 {
		timeout = ttl / 3 // with nowhere else to go, a slow server deserves more patience
	}
	backoff := retry.Backoff{Max: min(ttl/20, time.Second)}
	for sent := r.lease.origin; r.rest(retry.Jitter(ttl/4) - time.Since(sent)); backoff.Reset() {
		for failures := 0; ; failures++ {
			sent = time.Now()
			err := r.heartbeat(sent, min(timeout, maxAttempt), failures > 0)
			if err == nil {
				break
			}
			r.noteFailure(err)
			if failures == 0 && ctx.Err() == nil {
				r.log.Warn("heartbeat failed; trying again", "error", err)
			}
			if !backoff.Wait(ctx) {
				return
			}
		}
	}
}

// rest waits until the next heartbeat is due, and reports false if the lease has ended.
func (r *registration) rest(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-r.hurried:
	case <-r.lease.ctx.Done():
	}
	return r.lease.ctx.Err() == nil
}

// hurry makes the next heartbeat leave at once.
func (r *registration) hurry() {
	select {
	case r.hurried <- struct{}{}:
	default:
	}
}

func (r *registration) heartbeat(sent time.Time, timeout time.Duration, failing bool) error {
	request := &tenurev1.HeartbeatRequest{MemberUid: r.uid}
	report := r.nextReport()
	// Reports and confirmations are writes, which can fail where a renewal would not. Once time is short, the lease comes first.
	ample := r.lease.remaining() > r.lease.ttl/2
	if report != r.reported && ample {
		request.Report, r.reported = report, nil
	}
	r.mu.Lock()
	known := r.status
	if ample || !failing {
		request.StoppedToken = r.stoppedToken()
	}
	r.mu.Unlock()

	var reply *tenurev1.HeartbeatResponse
	err := r.client.attempt(r.lease.ctx, timeout, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
		reply, err = tenurev1.NewMemberServiceClient(conn).Heartbeat(ctx, request)
		return err
	})
	if request.GetReport() != nil {
		r.noteReport(report, err)
	}
	if err != nil {
		return err
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.confirmed = max(r.confirmed, request.GetStoppedToken())
	// Where their order cannot be told, what the watch brought meanwhile is taken to be newer.
	if r.status == known || compareNews(reply.GetMember(), r.status) > 0 {
		r.hear(reply.GetMember())
	}
	r.addBusy(0)
	r.uncounted = append(r.uncounted, beat{sent: sent, notice: reply.GetNoticeRevision(), drainTimeout: reply.GetDrainTimeout().AsDuration()})
	r.countBeats()
	if len(r.uncounted) > 0 {
		r.audit.awaited.fire()
	}
	if patience := r.lease.ttl / 8; len(r.uncounted) > 0 && time.Since(r.uncounted[0].sent) > patience && time.Since(r.audit.heard) > patience {
		r.log.Warn("a claim is draining, and the watch has not shown it; starting the watch again")
		r.audit.restart()
	}
	return nil
}

func (r *registration) noteReport(report *tenurev1.Report, err error) {
	if reason := api.ReasonOf(err); reason == api.ReasonInvalidArgument || reason == api.ReasonLimitExceeded {
		r.log.Error("the server refused the member's report; keeping the last one", "error", err)
		r.member.report.CompareAndSwap(report, r.accepted)
	} else if err == nil {
		r.reported, r.accepted = report, report
	}
}

// beat is an acknowledged heartbeat, and the revision of the newest drain that the server knew of then.
type beat struct {
	sent   time.Time
	notice int64
	// drainTimeout is the shortest among the member's drains and its pause. It is zero if
	// there were none, or the server is too old to say.
	drainTimeout time.Duration
}

// countBeats renews the lease by the newest heartbeat whose drains the member has acted on. A drain
// lasts at least a TTL, so one that the watch hides ends the lease first. It needs the registration's lock.
func (r *registration) countBeats() {
	for i, b := range slices.Backward(r.uncounted) {
		if b.notice <= r.audit.acted {
			r.lease.renew(b.sent)
			r.extendDrains(b.drainTimeout)
			r.uncounted = r.uncounted[i+1:]
			return
		}
	}
}

// noteFailure ends the lease if the error of any call shows that it cannot go on.
func (r *registration) noteFailure(err error) {
	if errors.Is(err, ErrClosed) {
		r.lease.end(ErrClosed)
	} else if refusal, ok := api.AsError(err); ok && refusal.Reason == api.ReasonLeaseEnded {
		r.lease.end(refusal)
	}
}
