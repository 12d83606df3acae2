package agentclient_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

func TestHeartbeatGivesTheShortestTimeoutThatIsRunning(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a := join(t, client, "a")
	first := acquire(t, a, "first")
	acquire(t, a, "second")
	setTimeout := func(timeout time.Duration) {
		_, err := client.ApplyAgent(ctx, &tenurev1.Agent{Name: "a", DrainTimeout: durationpb.New(timeout)}, agentclient.ApplyOptions{})
		must(t, err)
	}
	wantTimeout := func(want time.Duration) {
		t.Helper()
		reply, err := tenurev1.NewMemberServiceClient(client.Conn()).Heartbeat(ctx, &tenurev1.HeartbeatRequest{MemberUid: uidOf(t, a)})
		must(t, err)
		if got := reply.GetDrainTimeout().AsDuration(); got != want {
			t.Fatalf("the drain timeout is %s, want %s", got, want)
		}
	}
	wantTimeout(0)

	setTimeout(time.Hour)
	revoke(t, client, "first")
	setTimeout(2 * time.Hour)
	wantTimeout(time.Hour)
	revoke(t, client, "second")
	wantTimeout(time.Hour)

	receive(t, first.Context().Done())
	if !first.SafeUntil().After(time.Now()) {
		t.Error("the work under a draining claim has no time to finish")
	}
	must(t, first.Release(ctx))
	if until := first.SafeUntil(); !until.IsZero() {
		t.Errorf("a released claim is safe until %s", until)
	}
	wantTimeout(2 * time.Hour)

	setTimeout(time.Second)
	_, err := tenurev1.NewAgentServiceClient(client.Conn()).FreezeAgent(ctx, &tenurev1.FreezeAgentRequest{Name: "a", Duration: durationpb.New(time.Hour)})
	must(t, err)
	wantTimeout(10 * time.Minute) // the pause's, which is the TTL
}
