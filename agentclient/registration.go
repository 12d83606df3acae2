package agentclient

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-cp/tenure/agentclient/internal/batch"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// batchTimeout keeps a batch that is never answered from taking up a sender for good.
const batchTimeout = 30 * time.Second

// batchLimits keeps a few batches in flight: enough to overlap them, and few enough that they fill.
// The step is how many of one member's plain claims a server fits into one etcd transaction.
var batchLimits = batch.Limits{InFlight: 4, Items: api.MaxBatchItems, Bytes: api.MaxRequestBytes / 2, Step: 125}

// registration is the life of one uid, with its lease and its claims. Nothing carries over to the next.
type registration struct {
	member *Member
	client *Client
	log    *slog.Logger
	uid    string
	lease  *lease

	// work is the parent of the claims' contexts. It ends with the lease, or before it when the member stops.
	work     context.Context
	stopWork context.CancelCauseFunc
	calls    sync.WaitGroup // running Do and WhileActive calls
	running  atomic.Int64   // their number
	overdue  atomic.Bool    // work ended a TTL ago, and some were still running

	acquires *batch.Queue[*ask]
	releases *batch.Queue[*release]
	errands  *batch.Queue[errand]
	hurried  chan struct{} // asks for a heartbeat now

	// Only the heartbeat loop uses these.
	reported *tenurev1.Report // what the server has, or nil if that is not known
	accepted *tenurev1.Report // the last that it took

	mu         sync.Mutex // guards the rest, and what changes in slots and claims
	slots      map[objectKey]*slot
	readers    map[*holdReader]struct{}
	audit      audit
	uncounted  []beat   // oldest first
	countdowns []*Claim // drained, with work that may still be finishing

	status    *tenurev1.Member // the newest news of the member; never changed in place
	active    *activation      // nil while paused
	activated signal
	sharded   bool  // the agent is known to be SHARDED
	busy      int   // how much a pause must wait for
	confirmed int64 // the last pause that the server knows to be confirmed
}

func newRegistration(ctx context.Context, m *Member, granted *tenurev1.Member, report *tenurev1.Report, sent time.Time) *registration {
	r := &registration{
		member: m, client: m.client, uid: granted.GetUid(),
		log:      m.log.With("member", granted.GetName(), "uid", granted.GetUid()),
		lease:    newLease(context.WithoutCancel(ctx), granted.GetTtl().AsDuration(), m.client.clockRate, sent),
		reported: report, accepted: report,
		errands: newErrands(),
		hurried: make(chan struct{}, 1),
		readers: map[*holdReader]struct{}{},
		audit:   audit{wide: m.config.Mode == tenurev1.Agent_SHARDED},
		sharded: m.config.Mode == tenurev1.Agent_SHARDED,
		slots:   map[objectKey]*slot{},
	}
	r.work, r.stopWork = context.WithCancelCause(r.lease.ctx)
	r.acquires = batch.New(batchLimits, r.sendAcquires)
	r.releases = batch.New(batchLimits, r.sendReleases)
	r.hear(granted)
	return r
}

// run returns once the lease is lost or ctx has ended, and all work under it has stopped.
func (r *registration) run(ctx context.Context) {
	r.log.InfoContext(ctx, "registered", "ttl", r.lease.ttl)
	var loops sync.WaitGroup
	loops.Go(r.lease.guard)
	loops.Go(r.keepAlive)
	loops.Go(r.watchSelf)
	if !r.member.config.External {
		loops.Go(r.watchClaims)
	}

	select {
	case <-ctx.Done():
	case <-r.work.Done():
		r.log.WarnContext(ctx, "lease lost; all claims have ended", "cause", context.Cause(r.work))
	}
	r.mu.Lock() // so that no call starts between here and Wait
	r.stopWork(ErrStopped)
	if r.leavingShares() {
		r.hurry()
	}
	r.mu.Unlock()
	// If the lease is alive, heartbeats go on meanwhile: slow work must not overlap with a successor's.
	r.awaitCalls(ctx)

	r.lease.end(ErrStopped)
	loops.Wait()
	r.acquires.Close()
	r.errands.Close()
	r.releases.Close()
}

// awaitCalls waits for running work, however long it takes. Work that outlasts a TTL may
// itself be waiting for the next registration, so acquires then fail instead of waiting too.
func (r *registration) awaitCalls(ctx context.Context) {
	returned := make(chan struct{})
	go func() {
		r.calls.Wait()
		close(returned)
	}()
	select {
	case <-returned:
	case <-time.After(r.lease.ttl):
		r.log.WarnContext(ctx, "work has not returned, though its context ended a TTL ago; the member waits for it")
		r.overdue.Store(true)
		r.member.publish(r, nil)
		<-returned
	}
}

// stuck reports whether overdue work holds up the next registration.
func (r *registration) stuck() bool { return r.overdue.Load() && r.running.Load() > 0 }

// err says why no more work may be done under this registration, or is nil.
func (r *registration) err() error {
	r.lease.check()
	if r.work.Err() == nil {
		return nil
	}
	return context.Cause(r.work)
}

// await waits for done, unless the caller gives up or the registration's work ends first.
func (r *registration) await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-r.work.Done():
		return r.err()
	}
}

// signal wakes those who wait for a change under the registration's lock. It costs nothing until one does.
type signal struct{ fired chan struct{} }

func (s *signal) fire() {
	if s.fired != nil {
		close(s.fired)
		s.fired = nil
	}
}

// next returns a channel that is closed when s next fires.
func (s *signal) next() <-chan struct{} {
	if s.fired == nil {
		s.fired = make(chan struct{})
	}
	return s.fired
}

// awaitSignal gives up the lock until s fires.
func (r *registration) awaitSignal(ctx context.Context, s *signal) error {
	fired := s.next()
	r.mu.Unlock()
	defer r.mu.Lock()
	return r.await(ctx, fired)
}
