package decide_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

func TestAWriteRefersToAnAgentOnlyIfNothingElseGuardsIt(t *testing.T) {
	type scene struct {
		*enginetest.Replica
		ctx   context.Context
		claim *tenurev1.Claim // on web, held by the member of agent a
	}
	transfer := func(s scene, agent string) error {
		_, err := s.Engine.Transfer(s.ctx, "operator", web, "", rules.Destination{Agent: agent})
		return err
	}
	heartbeat := func(report *tenurev1.Report) func(scene) error {
		return func(s scene) error {
			_, err := s.Engine.Heartbeat(s.ctx, s.claim.GetMemberUid(), report, 0)
			return err
		}
	}
	for name, c := range map[string]struct {
		write func(scene) error
		want  string // the agents that the last transaction refers to
	}{
		"an acquire": {func(s scene) error { s.Acquire(s.Join("b"), "db", rules.Terms{}); return nil }, ""},
		"a release":  {func(s scene) error { s.Release(s.claim); return nil }, ""},
		"a request to preempt": {func(s scene) error {
			s.Engine.AcquireEach(s.ctx, engine.Batch{UID: s.Join("b"), Wants: []engine.Want{{Object: web, Terms: rules.Terms{Preempt: true, Priority: 1}}}})
			return nil
		}, ""},
		"a match by a policy": {func(s scene) error {
			_, err := s.Engine.ChangePolicies(s.ctx, enginetest.PolicyEdit("empty", nil, 0), false)
			s.Report(1)
			return err
		}, ""},
		"a transfer that drains": {func(s scene) error { return transfer(s, "empty") }, "empty"},
		"the end of that drain": {func(s scene) error {
			err := transfer(s, "empty")
			s.Release(s.claim)
			return err
		}, ""},
		"the holder's transfer": {func(s scene) error {
			_, err := s.Engine.Give(s.ctx, s.claim.GetMemberUid(), web, s.claim.GetToken(), rules.Destination{Agent: "empty"})
			return err
		}, "empty"},
		"a rule that nobody has written yet": {func(s scene) error {
			return deciderOf(s.Replica).ApplyTo(s.ctx, enginetest.Object("db"), func(_ *decide.Tx, r read.Record, _ time.Time) (bool, error) {
				r.Agent = "empty"
				return true, nil
			}).Err
		}, "empty"},
		"a new member":        {func(s scene) error { s.Join("b"); return nil }, "b"},
		"an eviction":         {func(s scene) error { return s.Engine.Evict(s.ctx, s.claim.GetMemberUid()) }, "a"},
		"an unhealthy report": {heartbeat(&tenurev1.Report{Unhealthy: true}), "a"},
		"any other report":    {heartbeat(&tenurev1.Report{Role: "leader"}), ""},
		"a pause of two members": {func(s scene) error {
			s.Register("a", "second", 0)
			_, err := s.Engine.SetFreeze(s.ctx, "a", &storev1.Freeze{EndTime: time.Now().Add(time.Hour).UnixMilli()})
			return err
		}, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
				r.AddAgent("empty")
				must(t, c.write(scene{r, t.Context(), r.Acquire(r.Join("a"), "web", rules.Terms{})}))
				var referred []string
				for _, key := range r.Link.LastWrite() {
					if agent, ok := strings.CutPrefix(key, "r/"); ok {
						referred = append(referred, agent)
					}
				}
				if got := strings.Join(referred, " "); got != c.want || len(r.Link.LastWrite()) == 0 {
					t.Errorf("it put %q, want references to %q", r.Link.LastWrite(), c.want)
				}
			})
		})
	}
}

func TestATransferAndADeletionOfItsAgentNeverBothCommit(t *testing.T) {
	scenes := map[string]func(*testing.T, *enginetest.Replica){
		"a new agent": func(_ *testing.T, r *enginetest.Replica) { r.AddAgent("b") },
		"an agent that the stored record still names": func(t *testing.T, r *enginetest.Replica) {
			preemptor := r.Join("b")
			_, err := r.Engine.Acquire(t.Context(), preemptor, engine.Want{Object: web, Terms: rules.Terms{Preempt: true, Priority: 1}}, 0)
			wantReason(t, err, api.ReasonClaimDraining)
			must(t, r.Engine.Deregister(t.Context(), preemptor))
		},
	}
	transfer := func(ctx context.Context, e *engine.Engine) error {
		_, err := e.Transfer(ctx, "operator", web, "", rules.Destination{Agent: "b"})
		return err
	}
	deleteAgent := func(ctx context.Context, e *engine.Engine) error { return e.DeleteAgent(ctx, "b", "") }
	for name, prepare := range scenes {
		for _, race := range []struct {
			loser, winner func(context.Context, *engine.Engine) error
			want          api.Reason
		}{{deleteAgent, transfer, api.ReasonAgentInUse}, {transfer, deleteAgent, api.ReasonNotFound}} {
			t.Run(name+"/"+string(race.want), func(t *testing.T) {
				enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
					r.Acquire(r.Join("a"), "web", rules.Terms{})
					prepare(t, r)
					r.Snapshot()
					peer := r.Peer()
					r.Link.BeforeNextWrite(func() error { return race.winner(t.Context(), peer.Engine) })
					wantReason(t, race.loser(t.Context(), r.Engine), race.want)
				})
			})
		}
	}
}
