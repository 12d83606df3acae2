package agentclient

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// No guard runs here, as in a process that has woken from a freeze before its timers.
func TestContextEndsOnSightPastTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &registration{lease: newLease(t.Context(), 10*time.Second, 1, time.Now())}
		r.work = r.lease.ctx
		work, cancel := within(t.Context(), (&Claim{registration: r}).Context())
		defer cancel()

		sent := time.Now().Add(time.Second)
		time.Sleep(5 * time.Second)
		r.lease.renew(sent)
		time.Sleep(5*time.Second - time.Millisecond)
		if err := work.Err(); err != nil {
			t.Fatalf("ended before the deadline: %v", err)
		}
		time.Sleep(time.Millisecond)
		if work.Err() == nil || !errors.Is(context.Cause(work), ErrLeaseEnded) {
			t.Fatalf("9 s after the heartbeat was sent, the cause is %v", context.Cause(work))
		}
	})
}

func TestLateReplyDoesNotReviveTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLease(t.Context(), 10*time.Second, 1, time.Now())
		sent := time.Now().Add(8 * time.Second)
		time.Sleep(9 * time.Second)
		if l.renew(sent); l.ctx.Err() == nil {
			t.Fatal("the lease lives on")
		}
	})
}

func TestLostLeaseKeepsItsMarginBeforeDeregistering(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := time.Now()
		l := newLease(t.Context(), 10*time.Second, 1, sent)
		l.guard()
		if !l.awaitMargin(t.Context()) || time.Since(sent) != 10*time.Second {
			t.Fatalf("may deregister %s after the last heartbeat, want the whole TTL", time.Since(sent))
		}
	})
}
