package agentclient_test

import (
	"context"
	"testing"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

func TestHolderTransfers(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr(), loseFirst("Transfer", true))
	a, b := join(t, client, "a"), join(t, client, "b")
	gains, to := holds(t, b), agentclient.Successor{Agent: "b", MemberUID: uidOf(t, b)}

	claim := acquire(t, a, "web")
	must(t, claim.Transfer(ctx, to))
	wantError(t, context.Cause(claim.Context()), agentclient.ErrReleased)
	if got := receive(t, gains); got.Type != agentclient.Gained || got.Reason != tenurev1.Claim_TRANSFERRED || got.Token != acquire(t, b, "web").Token() {
		t.Errorf("got %+v, want the transferred hold", got)
	}

	must(t, a.Do(ctx, object("db"), func(ctx context.Context, claim *agentclient.Claim) error {
		must(t, claim.Transfer(ctx, agentclient.Successor{Agent: "b"}))
		roundTrip(t, a)
		wantState(t, client, "db", tenurev1.Claim_HELD)
		return nil
	}))
	if got := stored(t, client, "db"); got.GetAgent() != "b" || got.GetState() != tenurev1.Claim_RESERVED {
		t.Errorf("got %v, want it reserved for b", got)
	}
}

func TestRefusedTransferKeepsTheHold(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	a := join(t, client, "a")
	claim := acquire(t, a, "web")
	wantError(t, claim.Transfer(ctx, agentclient.Successor{Agent: "Not A Name"}), agentclient.ErrInvalidArgument)
	must(t, claim.Context().Err())

	wantError(t, claim.Transfer(ctx, agentclient.Successor{Agent: "nobody"}), agentclient.ErrNotFound)
	again := acquire(t, a, "web")
	must(t, again.Context().Err())
	if again.Token() != claim.Token() {
		t.Errorf("the token went from %d to %d", claim.Token(), again.Token())
	}
	must(t, claim.Release(ctx))
	wantError(t, context.Cause(again.Context()), agentclient.ErrReleased)
	wantState(t, client, "web", tenurev1.Claim_FREE)
}

func TestTransferOfADrainedClaimReleasesIt(t *testing.T) {
	t.Parallel()
	client := connect(t, servertest.Start(t).GRPCAddr())
	uidOf(t, join(t, client, "b"))
	claim := acquire(t, join(t, client, "a"), "web")
	revoke(t, client, "web")
	receive(t, claim.Context().Done())
	wantError(t, claim.Transfer(bounded(t), agentclient.Successor{Agent: "b"}), agentclient.ErrDrained)
	eventually(t, "the drain ends", func() bool { return stored(t, client, "web").GetState() == tenurev1.Claim_FREE })
}

// releaseBehindItsBack ends a hold in a way that its member did not ask for.
func releaseBehindItsBack(t *testing.T, client *agentclient.Client, m running, claim *agentclient.Claim) {
	t.Helper()
	_, err := tenurev1.NewClaimServiceClient(client.Conn()).Release(bounded(t),
		&tenurev1.ReleaseRequest{MemberUid: uidOf(t, m), Object: claim.Object().Proto(), Token: claim.Token()})
	must(t, err)
}

func TestDisownSaysWhetherItWorked(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr(), loseFirst("BatchRelease", true))
	a := join(t, client, "a")
	must(t, acquire(t, a, "repeated", agentclient.Sticky()).Disown(ctx))

	late := acquire(t, a, "late", agentclient.Sticky())
	releaseBehindItsBack(t, client, a, late)
	wantError(t, late.Disown(ctx), agentclient.ErrStaleToken)
}
