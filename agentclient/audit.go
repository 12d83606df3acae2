package agentclient

import (
	"context"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// audit is the state of a member's watch of its own claims. The registration's lock guards it.
type audit struct {
	// wide is set, for good, once the member needs to see all of its holds. Until then it
	// watches only those that drain, which spares both ends an echo of every grant.
	wide   bool
	cancel context.CancelFunc // ends the running watch

	snapshot int // counts snapshots
	synced   bool
	heard    time.Time // when the watch last started or brought a message
	acted    int64     // the member has acted on every drain up to this revision

	awaited signal  // a heartbeat waits for the watch
	ahead   []*slot // those with a drain that was fetched before the watch showed it
}

// restart makes the watch start over with a snapshot. No message of the old one is acted on.
func (a *audit) restart() {
	if a.cancel != nil {
		a.cancel()
	}
}

// widen makes the member watch all of its holds. An unanswered acquire calls for that, since it
// can commit at any later time, and a grant that no caller received must be given back.
func (r *registration) widen() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.audit.widen()
}

func (a *audit) widen() {
	if !a.wide {
		a.wide = true
		a.restart()
	}
}

// watchClaims runs for as long as heartbeats do, since they do not count without it.
func (r *registration) watchClaims() {
	var overtaking sync.WaitGroup
	overtaking.Go(r.overtakeWatch)
	defer overtaking.Wait()
	for r.lease.ctx.Err() == nil {
		ctx, cancel := context.WithCancel(r.lease.ctx)
		filter := ClaimFilter{MemberUID: r.uid}
		r.mu.Lock()
		r.audit.cancel, r.audit.heard = cancel, time.Now()
		if !r.audit.wide {
			filter.State = tenurev1.Claim_DRAINING
		}
		r.mu.Unlock()
		r.watchFailed(ctx, r.client.followClaims(ctx, filter, func(message *tenurev1.WatchClaimsResponse, fresh bool) bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			if ctx.Err() != nil {
				return false
			}
			r.review(message, fresh)
			return true
		}))
		cancel()
	}
}

// watchFailed paces a watch that was refused. The member stays safe without it, because of its heartbeats.
func (r *registration) watchFailed(ctx context.Context, err error) {
	if r.noteFailure(err); ctx.Err() == nil {
		r.log.ErrorContext(ctx, "the member cannot watch itself; trying again", "error", err)
		retry.Sleep(ctx, retry.Jitter(time.Second))
	}
}

// The rest of this file needs the registration's lock.

func (r *registration) review(message *tenurev1.WatchClaimsResponse, fresh bool) {
	a := &r.audit
	if a.heard = time.Now(); fresh {
		a.snapshot++
		a.synced = false
	}
	for _, event := range message.GetEvents() {
		object := api.ObjectFromProto(event.GetClaim().GetObject())
		if event.GetType() == tenurev1.WatchClaimsResponse_Event_CHANGED {
			r.observe(object, event.GetClaim())
		} else if s := r.slots[keyOf(object)]; s != nil {
			r.forfeit(s)
		}
	}
	if !message.GetSynced() {
		return
	}
	if !a.synced {
		a.synced = true
		for _, s := range r.slots {
			if s.watched != 0 && s.snapshot != a.snapshot {
				r.forfeit(s)
			}
		}
	}
	if message.GetRevision() >= a.acted {
		a.acted = message.GetRevision()
		r.watchCaughtUp()
	}
	r.countBeats()
}

// observe takes in the watch's word that this member holds a claim.
func (r *registration) observe(object Object, held *tenurev1.Claim) {
	given := handed(held)
	if given && r.active == nil {
		return // a pause ends this hold, or the next activation's snapshot shows it again
	}
	r.sharded = r.sharded || held.GetReason() == tenurev1.Claim_ASSIGNED
	if s := r.slots[keyOf(object)]; given && r.err() != nil && (s == nil || held.GetToken() > s.seen) {
		return // deregistering ends this hold, whereas a share that is released may come straight back
	}
	s := r.slot(object)
	s.watched, s.snapshot = held.GetToken(), r.audit.snapshot
	r.learn(s, held)
	s.followPolicy(held)
	if given && s.claim == nil && s.current(held.GetToken()) && !s.preempting && r.err() == nil {
		r.adopt(s, object, held)
	}
	r.settle(s)
}

// forfeit ends the grant that the watch showed last. A reply may have brought a later one, which stands.
func (r *registration) forfeit(s *slot) {
	r.expire(s, s.watched)
	s.spent, s.drained = max(s.spent, s.watched), max(s.drained, s.watched)
	if s.echo <= s.watched {
		s.echo = 0
	}
	s.watched = 0
	r.settle(s)
}

// handed reports whether a hold came to the member unasked, so that it is no leak if no caller has it.
func handed(claim *tenurev1.Claim) bool {
	reason := claim.GetReason()
	return claim.GetState() == tenurev1.Claim_HELD && reason != tenurev1.Claim_ACQUIRED && reason != tenurev1.Claim_PREEMPTED
}
