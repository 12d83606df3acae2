package kube_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/tools/leaderelection"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// elect runs an elector to its end. after may change the outcome of each call that the server has answered.
func (e *election) elect(ctx context.Context, after func(ctx context.Context, method string) error) {
	intercept := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if err := invoke(ctx, method, request, reply, conn, options...); err != nil {
			return err
		}
		return after(ctx, method)
	}
	client, err := agentclient.New(agentclient.Config{
		Endpoints: []string{e.server.GRPCAddr()}, DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(intercept)},
	})
	e.must(err)
	defer client.Close()
	config := e.config
	config.Lock = kube.NewLock(client, "scheduler", "")
	config.Callbacks = leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}}
	leaderelection.RunOrDie(logr.NewContext(ctx, logr.Discard()), config)
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return status.FromContextError(ctx.Err()).Err()
}

func TestLockIsReleasedHoweverItsElectorEnds(t *testing.T) {
	t.Parallel()
	fail := func(context.Context) error { return status.Error(codes.Unavailable, "the reply is lost") }
	for name, test := range map[string]struct {
		good   int32 // heartbeats before the fault
		fault  func(context.Context) error
		cancel bool
	}{
		"deadline during a renewal":       {good: 1, fault: hang},
		"deadline after a failed renewal": {good: 1, fault: fail},
		"deadline during the acquire":     {fault: hang},
		"cancel after a failed renewal":   {good: 1, fault: fail, cancel: true},
	} {
		t.Run(name, func(t *testing.T) {
			e := newElection(t, 10*time.Minute, true)
			var faulted atomic.Bool
			// On a slow machine the deadline may come before the fault.
			for limit := 2 * time.Second; !faulted.Load(); limit *= 2 {
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				var heartbeats atomic.Int32
				e.elect(ctx, func(ctx context.Context, method string) error {
					if method != tenurev1.MemberService_Heartbeat_FullMethodName || heartbeats.Add(1) <= test.good {
						return nil
					}
					faulted.Store(true)
					if test.cancel {
						time.AfterFunc(e.config.RetryPeriod/2, cancel)
					}
					return test.fault(ctx)
				})
				cancel()
			}
			if got := e.claim().GetState(); got != tenurev1.Claim_FREE {
				t.Errorf("the claim is %s, want FREE", got)
			}
		})
	}
}

// client-go releases before it stops the work, so an elector that gives up by itself must keep the lock.
func TestLockIsKeptWhenOnlyTheRenewDeadlinePasses(t *testing.T) {
	e := newElection(t, 10*time.Minute, true)
	e.config.RenewDeadline = time.Second
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	var heartbeats atomic.Int32
	e.elect(ctx, func(ctx context.Context, method string) error {
		if method == tenurev1.MemberService_Heartbeat_FullMethodName && heartbeats.Add(1) > 1 {
			return hang(ctx)
		}
		return nil
	})
	if got := e.claim().GetState(); got != tenurev1.Claim_HELD {
		t.Errorf("the claim is %s, want HELD", got)
	}
}
