package agentclient

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// registration is one unbroken stretch in which a member relies on its lease. A member that resumes after a
// missed deadline gets another, under the same uid. Nothing carries over to a new uid.
//
// It only starts and stops its parts. What the member knows is in the state machine of internal/holds,
// and the parts are the I/O around that. Each refers only to what is to its right:
//
//	               acquirer    (acquires)
//	registration → releaser    (releases, transfers)  → tracker → memberConn → lease
//	               heartbeater (heartbeats, reports)       ↓
//	               claimWatch  (drains, pauses)         holds.Machine
type registration struct {
	*memberConn
	tracker     *tracker
	acquirer    *acquirer
	releaser    *releaser
	heartbeater *heartbeater
	claimWatch  *claimWatch

	config  MemberConfig
	overdue atomic.Bool // work ended a TTL ago, and some of it was still running
}

func newRegistration(conn *memberConn, config MemberConfig, reporter *reporter) *registration {
	t := newTracker(conn, config.Mode == tenurev1.Agent_SHARDED)
	r := &registration{
		memberConn: conn,
		tracker:    t,
		acquirer:   newAcquirer(t),
		releaser:   newReleaser(t),
		claimWatch: &claimWatch{tracker: t},
		config:     config,
	}
	r.heartbeater = &heartbeater{tracker: t, reporter: reporter, watchBehind: &r.claimWatch.behind}
	t.outbox = r.releaser
	return r
}

// run returns once the lease is lost or ctx has ended, and all work under it has stopped. It returns the
// registration that goes on under the same uid, if there is one. It calls publish when callers may
// use this one, and again if their work is still running a TTL after it was told to stop.
func (r *registration) run(ctx context.Context, publish func()) *registration {
	t := r.tracker
	var loops sync.WaitGroup
	loops.Go(r.lease.endOnTime)
	loops.Go(r.heartbeater.run)
	r.claimWatch.watchApart = sync.OnceFunc(func() { loops.Go(func() { watchActivity(t) }) })
	if r.config.External {
		r.claimWatch.watchApart()
	} else {
		loops.Go(r.claimWatch.run)
		loops.Go(r.claimWatch.fetchDrainsWhenBehind)
	}
	if t.awaitResumed(ctx) == nil {
		publish()
	}

	select {
	case <-ctx.Done():
	case <-t.work.Done():
		r.log.WarnContext(ctx, "lease lost; all claims have ended", "cause", context.Cause(t.work))
	}
	t.mu.Lock() // so that no work starts between here and the wait for it
	t.stopWork(ErrStopped)
	if leavingShares(t) {
		t.requestHeartbeat()
	}
	t.mu.Unlock()
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		r.awaitWork(ctx, publish)
	}()
	// If the lease is alive, heartbeats go on meanwhile: slow work must not overlap with a successor's.
	awaitClosed(r.lease.ctx, returned)

	r.lease.end(ErrStopped)
	loops.Wait()
	r.acquirer.queue.Close()
	r.releaser.close()
	next := r.resume(ctx, returned)
	<-returned
	return next
}

// awaitWork waits for running work, however long it takes. Work that outlasts a TTL may
// itself be waiting for the next registration, so acquires then fail instead of waiting too.
func (r *registration) awaitWork(ctx context.Context, onOverdue func()) {
	returned := make(chan struct{})
	go func() {
		r.tracker.running.calls.Wait()
		close(returned)
	}()
	select {
	case <-returned:
	case <-time.After(r.lease.ttl):
		r.log.WarnContext(ctx, "work has not returned, though its context ended a TTL ago; the member waits for it")
		r.overdue.Store(true)
		onOverdue()
		<-returned
	}
}

// stuck reports whether overdue work delays the next registration.
func (r *registration) stuck() bool { return r.overdue.Load() && r.tracker.running.count.Load() > 0 }

// awaitReleases gives work under acquired claims the rest of the TTL to stop after a lost lease. The
// member may still hold them, and deregistering or resuming would pass them on. It reports false if ctx ended first.
func (r *registration) awaitReleases(ctx context.Context) bool {
	if !errors.Is(context.Cause(r.lease.ctx), ErrLeaseEnded) || r.lease.untilExpiry() <= 0 {
		return true
	}
	expired := time.After(r.lease.untilExpiry())
	t := r.tracker
	t.mu.Lock()
	unreleased := t.machine.Unreleased()
	t.mu.Unlock()
	for {
		t.mu.Lock()
		for len(unreleased) > 0 && unreleased[0].GivenUp() {
			unreleased = unreleased[1:]
		}
		givenUp := t.givenUp.next()
		t.mu.Unlock()
		if len(unreleased) == 0 {
			return true
		}
		select {
		case <-givenUp:
		case <-expired:
			return true
		case <-ctx.Done():
			return false
		}
	}
}
