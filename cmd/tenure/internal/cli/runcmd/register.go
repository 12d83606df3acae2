package runcmd

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// registerWatcher keeps the server's answer to the latest try to register. A member retries by itself
// while a quota or the store is full, and returns no error meanwhile. So only the call shows why it waits.
type registerWatcher struct {
	refusal atomic.Pointer[api.Error] // nil if the latest try succeeded or got no answer
}

func (r *registerWatcher) intercept(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if _, ok := request.(*tenurev1.RegisterRequest); ok {
		refusal, _ := api.AsError(err)
		r.refusal.Store(refusal)
	}
	return err
}

// awaitRegistered fails if the member is still trying to register when the run must give up.
// Any other failure is left for the acquire to report.
func (w *runWait) awaitRegistered(ctx context.Context, member *agentclient.Member, watcher *registerWatcher) error {
	for {
		brief, cancel := context.WithTimeout(ctx, retryPause)
		_, err := member.WaitRegistered(brief)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return nil
		}
		refusal := watcher.refusal.Load()
		timeIsUp := time.Now().After(w.deadline())
		switch {
		case timeIsUp && refusal != nil:
			return refusal
		case timeIsUp:
			return w.conn.Unreachable("it stopped answering")
		case refusal != nil && time.Now().Before(w.until):
			w.sayWhy(refusal)
		}
	}
}
