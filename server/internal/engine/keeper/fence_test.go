package keeper_test

import (
	"testing"
	"time"

	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
)

func TestAMissingKeeperIsRemovedATTLAfterItsFence(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, elected *replica) {
		missing := elected.Peer()
		moved, died := missing.Join("a"), missing.Join("b")
		missing.Stop()
		time.Sleep(ttl / 2)
		wantEndAfter(t, elected, died, ttl, func() {
			must(t, heartbeat(t, elected, moved))
			wantKeepers(t, elected, moved, missing, elected)
			fence(t, elected)
		})
		wantKeepers(t, elected, moved, elected)

		fence(t, elected)
		if left := elected.Snapshot().Replicas(); len(left) != 1 || left[0].ID != elected.Store.ID() {
			t.Errorf("the replicas are %+v, want only the elected one", left)
		}
	})
}

func TestTheNextElectedReplicaHasTimedTheFenceToo(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, first *replica) {
		missing, next := first.Peer(), first.Peer()
		uid := missing.Join("a")
		missing.Stop()
		fence(t, first)
		first.Stop()
		time.Sleep(ttl / 2)
		wantEndAfter(t, next, uid, ttl/2, func() { fence(t, next) })
	})
}

func TestAFencedReplicaAnswersOnlyOnceItIsLiveAgain(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, elected *replica) {
		suspect := elected.Peer()
		uid := suspect.Join("a")
		suspect.Link.LoseWrites(true)
		fence(t, elected)
		time.Sleep(ttl / 2)
		wantUnanswered(t, suspect, uid)

		suspect.Link.LoseWrites(false)
		must(t, heartbeat(t, suspect, uid))
		suspect.Stop()
		wantEndAfter(t, elected, uid, ttl, func() { fence(t, elected) }) // The first fence does not count.
	})
}

func TestAReplicaThatIsFencedAsItRegistersAMemberTriesAgain(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, elected *replica) {
		suspect := elected.Peer()
		suspect.Link.BeforeNextWrite(func() error {
			fence(t, elected)
			return nil
		})
		wantKeepers(t, elected, suspect.Join("a"), suspect)
	})
}

func TestALateRemovalSparesAReplicaThatIsLiveAgain(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, elected *replica) {
		suspect := elected.Peer()
		uid := suspect.Join("a")
		suspect.Link.Cut(true)
		fence(t, elected)
		time.Sleep(ttl + moment)
		deliver := elected.Link.LoseWritesFromNext()
		if err := elected.Engine.Fence(t.Context(), elected.Snapshot()); err == nil {
			t.Fatal("the removal was not tried")
		}

		suspect.Link.Cut(false)
		time.Sleep(5 * moment)
		must(t, heartbeat(t, suspect, uid))
		if deliver() {
			t.Error("the removal committed after a heartbeat was answered")
		}
	})
}

// Nobody would ever remove a keeper that has no record, so its lease would never end.
func TestALateJoinCannotListAForgottenReplica(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, elected *replica) {
		uid, missing := elected.Join("a"), elected.Peer()
		deliver := missing.Link.LoseWritesFromNext()
		wantUnanswered(t, missing, uid)
		missing.Stop()
		fence(t, elected)
		fence(t, elected)
		deliver()
		wantKeepers(t, elected, uid, elected)
	})
}
