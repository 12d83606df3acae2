package agentclient

import (
	"context"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// resume follows a missed deadline. It returns the registration that goes on under the same uid, or nil if the
// member must register again. returned is closed once the old Do and WhileActive calls have returned.
//
// A member that cannot work must not keep its objects from others. So once its heartbeats are answered, it has a
// TTL for its old work to stop, and then the first term of the new lease for its snapshot.
func (r *registration) resume(ctx context.Context, returned <-chan struct{}) *registration {
	if !r.lease.missedDeadline() {
		return nil
	}
	if r.tracker.resuming() && r.heartbeater.answered {
		r.log.WarnContext(ctx, "cannot resume, since the watch has not shown the member's holds in time; registering again")
		return nil
	}
	var waiting sync.WaitGroup
	defer waiting.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopped := make(chan struct{})
	waiting.Go(func() {
		if awaitClosed(ctx, returned) && r.awaitReleases(ctx) {
			close(stopped)
		}
	})

	var giveUp time.Time
	for {
		reply, sent, err := r.heartbeater.probe(ctx)
		if giveUp.IsZero() {
			giveUp = sent.Add(r.lease.ttl)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			r.log.WarnContext(ctx, "cannot resume; registering again", "error", err)
			return nil
		case !r.tracker.mayResume(reply.GetMember()):
			r.log.InfoContext(ctx, "registering again, since WhileActive needs a new token")
			return nil
		case isClosed(stopped):
			return r.successor(ctx, reply, sent)
		}
		// The next heartbeat keeps the lease while the work stops, or begins the new term once it has.
		pause, cancel := context.WithTimeout(ctx, retry.Jitter(r.lease.ttl/4))
		hasStopped := awaitClosed(pause, stopped)
		cancel()
		if !hasStopped && time.Now().After(giveUp) {
			r.log.WarnContext(ctx, "cannot resume, since work has not returned; letting the lease run out")
			return nil
		}
	}
}

// successor returns the registration that takes over from r, with a lease that counts from an answered heartbeat.
func (r *registration) successor(ctx context.Context, reply *tenurev1.HeartbeatResponse, sent time.Time) *registration {
	conn := *r.memberConn
	conn.lease = newLease(context.WithoutCancel(ctx), r.lease.ttl, r.lease.rate, sent)
	next := newRegistration(&conn, r.config, r.heartbeater.reporter)

	t := r.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	next.tracker.apply(&holds.TakenOver{From: t.machine, Reply: reply})
	t.successor = next.tracker
	return next
}

func (t *tracker) resuming() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.machine.Resuming()
}

func (t *tracker) mayResume(member *tenurev1.Member) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.machine.MayResume(member)
}

// awaitResumed returns once callers may use the registration, which for a new uid is at once.
func (t *tracker) awaitResumed(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.machine.Resuming() {
		return nil
	}
	return t.awaitUnlocked(ctx, t.resumed.next())
}

// releaseInSuccessors gives up whatever has gone on in place of a hold. It needs the tracker's lock.
func (t *tracker) releaseInSuccessors(hold *holds.Hold) {
	if next := t.successor; next != nil {
		next.mu.Lock()
		defer next.mu.Unlock()
		next.applyLocked(&holds.InheritedReleased{Hold: hold})
		next.releaseInSuccessors(hold)
	}
}
