// Package limit bounds a server's work and memory, so that no flood of calls costs a member its lease.
//
// Heartbeats, deregisters and health checks pass untouched. Every other call is charged
// to its caller's rate, and then takes a place: in the gate that bounds the work under
// way, or among the open watches. A refused call has changed nothing.
//
// A call's caller and weight are known only once it has been read and authenticated.
// So each limit is also checked on the headers alone, which refuses calls unread for
// as long as the limit stays reached.
//
// Memory has three bounds of its own. A request's entries are counted before it is decoded.
// A call whose reply can be far larger than its request reserves room for it before it runs. And the
// readers that keep replies or watches waiting share one budget, past which they are cut off.
package limit

import (
	"context"
	"iter"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/auth"
)

// Config holds the limits of one replica. Only Rate, Burst, Unread and Stored may be zero.
type Config struct {
	Rate     float64 // items a second for each caller, or 0 for no limit
	Burst    int     // items at once; a second's worth if 0
	InFlight int     // the weight of the calls that run at once
	Watches  int
	Waits    int
	// Unread is told of each refusal that no interceptor will see.
	Unread func(api.Reason)
	// Stored says how much the store holds for the objects of a batch.
	Stored func(iter.Seq[api.Object]) Stored
}

// Limiter applies a [Config].
type Limiter struct {
	rates          *rates // nil without a limit
	gate           *gate
	watches, waits quota
	bodies         atomic.Int64 // bytes of REST bodies in memory
	unread         func(api.Reason)

	stored         func(iter.Seq[api.Object]) Stored
	pages, batches *semaphore.Weighted // room for large replies, in bytes
	readers        readers
	conns          conns
	rest           map[string]*Delivery // of the open REST requests, under the lock of readers
	lastREST       atomic.Int64
}

// New returns a limiter with nothing under way.
func New(cfg Config) *Limiter {
	l := &Limiter{
		gate:    newGate(int64(cfg.InFlight)),
		watches: quota{limit: int64(cfg.Watches), what: "watches"},
		waits:   quota{limit: int64(cfg.Waits), what: "waits"},
		unread:  cfg.Unread,
		stored:  cfg.Stored,
		pages:   semaphore.NewWeighted(roomBytes),
		batches: semaphore.NewWeighted(roomBytes),
		rest:    map[string]*Delivery{},
	}
	if cfg.Rate > 0 {
		l.rates = newRates(cfg.Rate, cfg.Burst)
	}
	return l
}

// Load is the calls and streams that a limiter has admitted and that have not ended.
type Load struct {
	Running, Queued int64 // by weight
	Watches, Waits  int64
}

// Load returns what is under way now.
func (l *Limiter) Load() Load {
	return Load{Running: l.gate.running.Load(), Queued: l.gate.queued.Load(), Watches: l.watches.open.Load(), Waits: l.waits.open.Load()}
}

// lane says which limits apply to a call.
type lane byte

const (
	exempt lane = iota
	calls
	// Streams have a rate of their own. A member needs its watch to keep its lease
	// through a drain, however many of its claims are being refused.
	streams
)

func laneOf(method string) lane {
	switch method {
	case tenurev1.MemberService_Heartbeat_FullMethodName, tenurev1.MemberService_Deregister_FullMethodName:
		return exempt
	case tenurev1.ClaimService_WatchClaims_FullMethodName, tenurev1.MemberService_WatchMembers_FullMethodName,
		tenurev1.StoreService_Backup_FullMethodName:
		return streams
	}
	switch {
	case strings.HasPrefix(method, "/grpc.health."):
		return exempt
	case strings.HasPrefix(method, "/grpc.reflection."):
		return streams
	default:
		return calls
	}
}

// Tap refuses a gRPC call on its headers alone. It takes no place, since nothing would
// give that back if the call's body never came.
func (l *Limiter) Tap(ctx context.Context, info *tap.Info) (context.Context, error) {
	if refusal := l.refuseOnHeaders(laneOf(info.FullMethodName), func() source { return sourceOfCall(ctx) }); refusal != nil {
		return ctx, refusal
	}
	return ctx, nil
}

// refuseOnHeaders returns the refusal that a call would get once it had been read, or nil.
func (l *Limiter) refuseOnHeaders(in lane, from func() source) (refusal *api.Error) {
	switch {
	case in == exempt:
		return nil
	case in == calls && l.gate.full():
		refusal = errBusy
	case in == streams && l.watches.full():
		refusal = l.watches.refusal()
	case l.rates != nil:
		refusal = l.rates.blockedRefusal(in, from())
	}
	if refusal != nil {
		l.countUnread(refusal)
	}
	return refusal
}

func (l *Limiter) countUnread(refusal *api.Error) {
	if l.unread != nil {
		l.unread(refusal.Reason)
	}
}

// Unary is the interceptor for calls. It goes after authentication, which names the caller.
func (l *Limiter) Unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if laneOf(info.FullMethod) == exempt {
		return handler(ctx, request)
	}
	if err := l.charge(ctx, calls, itemsOf(request)); err != nil {
		return nil, err
	}
	place := l.gate.placeFor(request)
	if err := l.reserve(ctx, request, place.queueWeight); err != nil {
		return nil, err
	}
	if mayWait(request) {
		// Refusing only once it has to wait would be too late for a preemption, which stands by then.
		if !l.waits.take() {
			return nil, l.waits.refusal()
		}
		defer l.waits.release()
		ctx = context.WithValue(ctx, placeKey{}, &place)
	}
	if err := place.enter(ctx); err != nil {
		return nil, err
	}
	defer place.leave()
	return handler(ctx, request)
}

// Stream is the interceptor for streams. It goes after authentication too.
func (l *Limiter) Stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if laneOf(info.FullMethod) == exempt {
		return handler(service, stream)
	}
	if err := l.charge(stream.Context(), streams, 1); err != nil {
		return err
	}
	if !l.watches.take() {
		return l.watches.refusal()
	}
	defer l.watches.release()
	return handler(service, l.trackStream(stream))
}

func (l *Limiter) charge(ctx context.Context, in lane, items int) error {
	if l.rates == nil {
		return nil
	}
	refusal := l.rates.charge(in, auth.CallerFrom(ctx).Name, items)
	if refusal == nil {
		return nil
	}
	// The gateway's connection carries every REST caller, so it is never blocked. See [Limiter.NoteRefusal].
	if p, ok := peer.FromContext(ctx); ok && !auth.IsGateway(p.Addr) {
		l.rates.block(in, sourceOfCall(ctx), refusal.RetryAfter)
	}
	return refusal
}
