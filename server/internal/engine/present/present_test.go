package present_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

func TestARunOfClaimsCarriesEachConfigOnce(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		s, claims := r.Snapshot(), present.Claims{NumberConfigs: true}
		large := strings.Repeat("x", 4<<20) // all that a reader has to keep
		for i, step := range []struct {
			config  string
			number  int32
			carried bool
		}{{"a", 1, true}, {"b", 2, true}, {"a", 1, false}, {large, 1, true}, {"a", 1, true}} {
			record := read.Decode(s, "", enginetest.Object("web"), nil)
			record.Config = []byte(step.config)
			claim := claims.Next(s, record)
			if carried := claim.GetConfig() != nil; claim.GetConfigNumber() != step.number || carried != step.carried {
				t.Errorf("claim %d has number %d, and carried is %t", i, claim.GetConfigNumber(), carried)
			}
		}
	})
}

func TestTheStatusAddsUpAgentsAndPutsThoseWithProblemsFirst(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		r.Join("dead")
		time.Sleep(enginetest.TTL + time.Second)
		busy, unhealthy := r.Join("busy"), r.Join("unhealthy")
		r.Join("a-spare")
		_, err := r.Engine.Heartbeat(t.Context(), unhealthy, &tenurev1.Report{Unhealthy: true}, 0)
		enginetest.Must(t, err)
		r.Acquire(busy, "web", rules.Terms{})
		r.Release(r.Acquire(busy, "db", rules.Terms{Sticky: true}))
		r.Report(3)

		status := present.Status(r.Snapshot(), store.Space{}, nil, true, time.Now())
		var order []string
		for _, agent := range status.GetAgents() {
			order = append(order, agent.GetName())
		}
		if !proto.Equal(status.GetMembers(), &tenurev1.MemberCounts{Ready: 2, NotReady: 1, Unknown: 1}) ||
			!proto.Equal(status.GetClaims(), &tenurev1.ClaimCounts{Held: 1, Reserved: 1, Unowned: 3}) ||
			status.GetUnhealthyAgentCount() != 2 || !slices.Equal(order, []string{"dead", "unhealthy", "busy", "a-spare"}) {
			t.Errorf("got %v", status)
		}
	})
}
