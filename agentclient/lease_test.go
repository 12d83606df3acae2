package agentclient

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// offlineClaim returns a claim of a member that has just registered with a TTL of 10 s, and has no server.
func offlineClaim(t *testing.T) *Claim {
	t.Helper()
	conn := &memberConn{log: slog.New(slog.DiscardHandler), lease: newLease(t.Context(), 10*time.Second, 1, time.Now())}
	tracker := newTracker(conn, false)
	tracker.apply(&holds.MemberSeen{Member: &tenurev1.Member{Activity: tenurev1.Member_ACTIVE, ActiveToken: 1}})
	w := newWant(Object{Kind: "ConfigMap", Name: "web"}, nil)
	call := singleCall(w)
	tracker.apply(&holds.AcquireStarted{Call: call})
	w.Answer.Granted = &tenurev1.Claim{Token: new(int64(2)), State: tenurev1.Claim_HELD, Reason: tenurev1.Claim_ACQUIRED}
	tracker.apply(&holds.AcquireAnswered{Call: call})
	return claimOf(w.Hold)
}

// No timer runs here, as in a process that has woken from a freeze before its timers.
func TestContextEndsOnSightPastTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		claim := offlineClaim(t)
		work, cancel := within(t.Context(), claim.Context())
		defer cancel()

		sent := time.Now().Add(time.Second)
		time.Sleep(5 * time.Second)
		claim.tracker.lease.renew(sent)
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
		l.renew(sent)
		if l.ctx.Err() == nil {
			t.Fatal("the lease lives on")
		}
	})
}

func TestLostLeaseKeepsItsMarginBeforeDeregistering(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := time.Now()
		l := newLease(t.Context(), 10*time.Second, 1, sent)
		l.endOnTime()
		if !l.awaitMargin(t.Context()) || time.Since(sent) != 10*time.Second {
			t.Fatalf("may deregister %s after the last heartbeat, want the whole TTL", time.Since(sent))
		}
	})
}
