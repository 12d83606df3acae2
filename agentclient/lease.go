package agentclient

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
)

// lease is the member's own, cautious view of its lease on the server. It counts from when
// a heartbeat was sent, on the monotonic clock, so neither delay nor clock offset extends it.
type lease struct {
	ctx context.Context // ends with the lease, for good
	end context.CancelCauseFunc

	ttl      time.Duration
	rate     float64 // of the clock, which is 1 outside the simulator
	origin   time.Time
	deadline atomic.Int64 // as a duration since origin
}

func newLease(ctx context.Context, ttl time.Duration, rate float64, sent time.Time) *lease {
	l := &lease{ttl: ttl, rate: rate, origin: sent}
	l.ctx, l.end = context.WithCancelCause(ctx)
	l.deadline.Store(int64(l.term()))
	return l
}

// term is how long after sending a heartbeat the member relies on it.
func (l *lease) term() time.Duration {
	return time.Duration(float64(holds.LessMargin(l.ttl)) / l.rate)
}

// endTime returns when the lease ends unless it is renewed.
func (l *lease) endTime() time.Time { return l.origin.Add(time.Duration(l.deadline.Load())) }

func (l *lease) remaining() time.Duration {
	return time.Duration(l.deadline.Load()) - time.Since(l.origin)
}

// untilExpiry is how long the server is sure to keep the lease.
func (l *lease) untilExpiry() time.Duration { return l.remaining() + l.ttl - l.term() }

// check ends the lease if its deadline has passed.
func (l *lease) check() {
	if l.remaining() <= 0 {
		l.end(errNoHeartbeat)
	}
}

var errNoHeartbeat = api.Errorf(api.ReasonLeaseEnded,
	"the member's lease has ended, since no heartbeat was acknowledged in time, or a drain did not reach it; check the servers and the network, and acquire the object again")

// endIfFatal ends the lease if the error of any call shows that it cannot go on.
func (l *lease) endIfFatal(err error) {
	if errors.Is(err, ErrClosed) {
		l.end(ErrClosed)
	} else if refusal, ok := api.AsError(err); ok && refusal.Reason == api.ReasonLeaseEnded {
		l.end(refusal)
	}
}

// child returns a child of parent that checks the lease's deadline whenever it is looked at.
func (l *lease) child(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	return &checkedContext{Context: ctx, check: l.check}, cancel
}

// renew counts a heartbeat that has been acknowledged, unless that came too late.
func (l *lease) renew(sent time.Time) {
	l.check()
	l.deadline.Store(int64(sent.Sub(l.origin) + l.term()))
}

// awaitMargin lets work that the member cannot wait for have the rest of the TTL to stop, if the
// lease ended for want of heartbeats. It reports false if ctx ended first.
func (l *lease) awaitMargin(ctx context.Context) bool {
	left := l.untilExpiry()
	return left <= 0 || !l.missedDeadline() || retry.Sleep(ctx, left)
}

// missedDeadline reports whether the lease has ended for want of heartbeats, so that the server may still have it.
func (l *lease) missedDeadline() bool {
	return context.Cause(l.ctx) == error(errNoHeartbeat) //nolint:errorlint // errors.Is would match every LEASE_ENDED
}

// endOnTime ends the lease on time, whatever calls hang. It returns once the lease has ended.
func (l *lease) endOnTime() {
	timer := time.NewTimer(l.remaining())
	defer timer.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-timer.C:
			l.check()
			timer.Reset(l.remaining())
		}
	}
}
