package engine_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/test/memetcd"
)

func TestARetriedRegistrationFindsItsMember(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		register := func(name, requestID string) (*tenurev1.Member, error) {
			return r.Engine.Register(t.Context(), &storev1.Member{Agent: "a", Name: name, RequestId: requestID, TtlSeconds: 60}, 0)
		}
		first, err := register("", "request")
		must(t, err)
		time.Sleep(50 * time.Second)
		again, err := register("", "request")
		must(t, err)
		if again.GetUid() != first.GetUid() {
			t.Errorf("the retry made %v beside %v", again, first)
		}

		time.Sleep(50 * time.Second) // The TTL counts from the retry.
		_, err = register(first.GetName(), "another request")
		wantReason(t, err, api.ReasonMemberNameInUse)
	})
}

func TestTwoReplicasCannotBothAddTheLastMember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := enginetest.Start(t, memetcd.New(memetcd.Config{}), engine.Config{Quotas: engine.Quotas{Members: 2}})
		r.Join("a")
		peer := r.Peer()
		r.Link.BeforeNextWrite(func() error {
			peer.Register("a", "winner", 0)
			return nil
		})
		_, err := r.Engine.Register(t.Context(), &storev1.Member{Agent: "a", Name: "loser", TtlSeconds: 60}, 0)
		wantReason(t, err, api.ReasonQuotaExceeded)
	})
}

func TestABetterMemberWorksOnlyOnceTheOtherHasStopped(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		first := r.Register("a", "first", tenurev1.Agent_SINGLE_ACTIVE)
		better, err := r.Engine.Register(t.Context(), &storev1.Member{Agent: "a", Priority: 1, TtlSeconds: 60}, 0)
		must(t, err)
		told, err := r.Engine.Heartbeat(t.Context(), first, nil, 0)
		must(t, err)
		if better.GetActivity() != tenurev1.Member_PAUSED || told.GetMember().GetActivity() != tenurev1.Member_PAUSING ||
			told.GetDrainTimeout().AsDuration() != enginetest.TTL {
			t.Fatalf("the better member is %s, and the first was told %v", better.GetActivity(), told)
		}

		_, err = r.Engine.Heartbeat(t.Context(), first, nil, told.GetMember().GetActiveToken())
		must(t, err)
		if member, _ := r.Snapshot().Member(better.GetUid()); member.GetActivity() != tenurev1.Member_ACTIVE {
			t.Errorf("the better member is still %s", member.GetActivity())
		}
	})
}
