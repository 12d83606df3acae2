package ctrl_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
)

func TestReconcileGoesOnWithItsTokenAfterAnOutage(t *testing.T) {
	w := newWorld(t)
	var repliesLost atomic.Bool
	w.dial = append(w.dial, grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			err := invoke(ctx, method, request, reply, conn, options...)
			if repliesLost.Load() && strings.HasSuffix(method, "/Heartbeat") {
				return agentclient.ErrUnavailable
			}
			return err
		}))
	var interrupted atomic.Int64 // the token of the reconcile that the outage cut short
	w.start(agentclient.MemberConfig{Agent: "blue", TTL: 6 * time.Second}, adoptAll, func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			if interrupted.CompareAndSwap(0, ctrl.ClaimFrom(ctx).Token()) {
				repliesLost.Store(true)
				defer repliesLost.Store(false)
				<-ctx.Done()
				return reconcile.Result{}, ctx.Err()
			}
			return (&EchoReconciler{Client: c}).Reconcile(ctx, request)
		})
	})
	w.create("web")
	w.await("the reconcile is repeated, and writes", func() bool { return w.get("web").Data["have"] == "1" })
	if got := w.claim("web").GetToken(); got != interrupted.Load() {
		t.Errorf("the token went from %d to %d", interrupted.Load(), got)
	}
}
