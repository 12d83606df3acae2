package workload

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/test/internal/check"
)

// resumes reports whether the member leaves WhileActive alone, which would make it register again after a missed deadline.
func (m Member) resumes() bool { return m.Agent == steadyAgent || m.Agent == shardedAgent }

// ownRoutines returns the routines of one member.
func (m Member) ownRoutines() [][]step {
	if m.resumes() {
		return append(slices.Clip(routines), resuming)
	}
	return append(slices.Clip(routines), leading)
}

// deafness makes a member miss its deadline while its lease lives on, which faults of the network seldom do for long.
// While it is on, heartbeats arrive and get no reply, and releases are lost. It travels in the context of the member's Start.
type deafness struct{ on atomic.Bool }

type deafnessKey struct{}

func interceptWhileDeaf(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if deaf, ok := ctx.Value(deafnessKey{}).(*deafness); ok && deaf.on.Load() {
		switch request.(type) {
		case *tenurev1.HeartbeatRequest:
			_ = invoke(ctx, method, request, reply, conn, options...)
			return errDeaf
		case *tenurev1.BatchReleaseRequest:
			Sleep(ctx, TTL) // Quick retries would fill the history with calls that may or may not have happened.
			return errDeaf
		}
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

var errDeaf = status.Error(codes.Unavailable, "lost by the workload")

// resume misses a deadline with three holds: one that it keeps, one that it has tried to release,
// and one that may be taken from it meanwhile. The next call works on all three, in whatever way Do allows.
func (w *worker) resume(context.Context) error {
	kept, released, revoked := w.post("kept"), w.post("released"), w.post("revoked")
	posts := []agentclient.Object{kept, released, revoked}
	claims := map[agentclient.Object]*agentclient.Claim{}
	// This works under what the last call left, and gives the other routines their time.
	for until := w.Now() + check.Instant(2*TTL); w.Now() < until && Sleep(w.lifetime, seldom); {
		for _, post := range posts {
			ctx, cancel := context.WithTimeout(w.lifetime, TTL)
			_ = w.member.Do(ctx, post, func(_ context.Context, claim *agentclient.Claim) error {
				claims[post] = claim
				w.hold(claim, brief)
				return nil
			})
			cancel()
		}
	}
	if len(claims) < len(posts) {
		return errNoPosts
	}

	w.deaf.on.Store(true)
	defer w.deaf.on.Store(false)
	ctx, cancel := context.WithTimeout(w.lifetime, 3*TTL)
	defer cancel()
	_ = claims[released].Release(ctx) // It returns with the deadline.
	w.hold(claims[kept], TTL)
	if w.random.IntN(4) != 0 && w.revokeObject(ctx, revoked) == nil {
		Sleep(ctx, TTL+TTL/4) // until the drain has timed out
	}
	return nil
}

var errNoPosts = errors.New("the member could not take its posts")

func (w *worker) post(name string) agentclient.Object {
	return agentclient.Object{Kind: postKind, Name: w.Name + "-" + name}
}
