package agentclient_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

func TestAtABusyServerABrokenWatchWaitsForAHeartbeat(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	proxy := servertest.NewProxy(t, server.GRPCAddr())
	var heartbeats, heartbeatsBeforeWatch atomic.Int64
	busy := grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			err := invoke(ctx, method, request, reply, conn, options...)
			if heartbeat, ok := reply.(*tenurev1.HeartbeatResponse); ok && err == nil {
				heartbeat.Busy = true
				heartbeats.Add(1)
			}
			return err
		})
	counted := grpc.WithChainStreamInterceptor(
		func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
			if strings.HasSuffix(method, "/WatchClaims") {
				heartbeatsBeforeWatch.Store(heartbeats.Load())
			}
			return open(ctx, desc, conn, method, options...)
		})
	operator, m := connect(t, server.GRPCAddr()), join(t, connect(t, proxy.Addr(), busy, counted), "a")
	uidOf(t, m)
	// The member confirms a pause with a heartbeat, and sends no other for minutes.
	_, err := operator.Freeze(bounded(t), "a", agentclient.Freeze{Duration: time.Hour})
	must(t, err)
	awaitActivity(t, m, tenurev1.Member_PAUSED)
	_, err = operator.Resume(bounded(t), "a")
	must(t, err)
	awaitActivity(t, m, tenurev1.Member_ACTIVE)
	claim := acquire(t, m, "web")
	eventually(t, "the heartbeat has been answered", func() bool { return heartbeats.Load() > 0 })

	before := heartbeats.Load()
	proxy.Cut()
	proxy.Heal()
	revoke(t, operator, "web")
	wantCause(t, awaitEnd(claim.Context(), t), tenurev1.Claim_REVOKED)
	if got := heartbeatsBeforeWatch.Load(); got <= before {
		t.Errorf("the watch opened again after %d heartbeats, as many as before it broke", got)
	}
}

// asReleased is a watch of claims at a server that does not know with_member.
type asReleased struct{ grpc.ClientStream }

func (s asReleased) SendMsg(message any) error {
	if request, ok := message.(*tenurev1.WatchClaimsRequest); ok {
		request.WithMember = false
	}
	return s.ClientStream.SendMsg(message)
}

func TestAMemberKeepsOneWatchUnlessTheServerIsTooOld(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	for agent, old := range map[string]bool{"new": false, "old": true} {
		var watchedApart atomic.Bool
		client := connect(t, server.GRPCAddr(), grpc.WithChainStreamInterceptor(
			func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
				if strings.HasSuffix(method, "/WatchMembers") {
					watchedApart.Store(true)
				}
				stream, err := open(ctx, desc, conn, method, options...)
				if old {
					stream = asReleased{stream}
				}
				return stream, err
			}))
		m := join(t, client, agent)
		uidOf(t, m)
		_, err := client.Freeze(bounded(t), agent, agentclient.Freeze{Duration: time.Hour})
		must(t, err)
		awaitActivity(t, m, tenurev1.Member_PAUSED)
		if watchedApart.Load() != old {
			t.Errorf("at the %s server, the member had a second watch: %t", agent, !old)
		}
	}
}
