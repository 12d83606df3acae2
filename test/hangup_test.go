package test

import (
	"testing"
	"time"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// A client that keeps its connection whatever the answers are, as gRPC's own and the first release's do.
func TestReplicaThatLostEtcdHangsUpOnItsClients(t *testing.T) {
	t.Parallel()
	s := startService(t)
	c := dialGRPC(t, &process{grpc: s.Addr()})
	uid := c.registerFor("a", time.Hour)
	s.cutOff(t)
	eventually(t, "a heartbeat gets through", func() bool {
		return errOf(c.Heartbeat(c.ctx, &tenurev1.HeartbeatRequest{MemberUid: uid})) == nil
	})
}
