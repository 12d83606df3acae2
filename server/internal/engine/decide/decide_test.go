package decide_test

import (
	"errors"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

var (
	must, wantReason = enginetest.Must, enginetest.WantReason
	web              = enginetest.Object("web")
)

func deciderOf(r *enginetest.Replica) *decide.Decider {
	return &decide.Decider{Store: r.Store, Records: &read.Reader{}}
}

// acquireCountingTries asks for web, and says how often the rule ran.
func acquireCountingTries(t *testing.T, r *enginetest.Replica, uid string) (result decide.Result, tries int) {
	result = deciderOf(r).ApplyTo(t.Context(), web, func(tx *decide.Tx, record read.Record, now time.Time) (bool, error) {
		tries++
		return rules.Acquire(tx, record.Record, uid, rules.Terms{}, now)
	})
	return result, tries
}

func TestTheLoserOfARaceDecidesAgain(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		peer, loser, winner := r.Peer(), r.Join("a"), r.Join("b")
		r.Snapshot()
		r.Link.BeforeNextWrite(func() error {
			peer.Acquire(winner, "web", rules.Terms{})
			return nil
		})
		result, tries := acquireCountingTries(t, r, loser)
		wantReason(t, result.Err, api.ReasonClaimHeld)
		if holder := r.Get("web").GetMemberUid(); holder != winner || tries < 2 {
			t.Errorf("%q holds it after %d tries, want %q", holder, tries, winner)
		}
	})
}

func TestAMemberThatDiesBeforeItsGrantCommitsGetsNothing(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		peer, uid := r.Peer(), r.Join("a")
		r.Snapshot()
		r.Link.BeforeNextWrite(func() error { return peer.Engine.Deregister(t.Context(), uid) })
		result, _ := acquireCountingTries(t, r, uid)
		wantReason(t, result.Err, api.ReasonLeaseEnded)
		if r.Snapshot().Holding(uid) {
			t.Error("a dead member was granted the object")
		}
	})
}

func TestARefusalIsConfirmedOnAFreshSnapshot(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		peer, uid := r.Peer(), r.Join("a")
		claim := peer.Acquire(peer.Join("b"), "web", rules.Terms{})
		r.Snapshot()
		if result, tries := acquireCountingTries(t, r, uid); result.Err == nil || tries != 1 {
			t.Errorf("a mirror that is up to date gave %v after %d tries, want a refusal after one", result.Err, tries)
		}

		r.Link.DelayWatch(100 * time.Millisecond)
		peer.Release(claim)
		result, tries := acquireCountingTries(t, r, uid)
		must(t, result.Err)
		if result.Record.Token <= claim.GetToken() || tries != 2 {
			t.Errorf("got token %d after %d tries, want one above %d after two", result.Record.Token, tries, claim.GetToken())
		}
	})
}

func TestEachDecisionFailsByItselfAndThenWritesNothing(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		errRefused, names := errors.New("refused"), []string{"first", "refused", "last"}
		outcomes := deciderOf(r).Each(t.Context(), len(names), func(i int, tx *decide.Tx, _ time.Time) error {
			tx.PutAgent(&storev1.Agent{Name: names[i]})
			if names[i] == "refused" {
				return errRefused
			}
			return nil
		})
		for i, name := range names {
			stored := r.Snapshot().Agent(name) != nil
			if want := name != "refused"; stored != want || (outcomes[i].Revision != 0) != want {
				t.Errorf("%s: stored is %t, at revision %d", name, stored, outcomes[i].Revision)
			}
		}
		if err := decide.FirstError(outcomes); !errors.Is(err, errRefused) {
			t.Errorf("got %v, want the refusal", err)
		}
	})
}

func TestAWriteThatIsNeverAnsweredFailsInTime(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		uid := r.Join("a")
		r.Link.BeforeNextWrite(func() error {
			<-t.Context().Done()
			return t.Context().Err()
		})
		start := time.Now()
		result, _ := acquireCountingTries(t, r, uid)
		if took := time.Since(start); !errors.Is(result.Err, store.ErrUnavailable) || took > decide.CallTimeout {
			t.Errorf("got %v after %s", result.Err, took)
		}
	})
}

func TestADrainEndsAtItsTimeoutAndNoEarlier(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		holder, next := r.Join("a"), r.Join("b")
		r.Acquire(holder, "web", rules.Terms{})
		_, err := r.Engine.Transfer(t.Context(), "operator", web, "", rules.Destination{Agent: "b", MemberUID: next})
		must(t, err)

		d, timeouts := deciderOf(r), 0
		d.DrainTimedOut = func() { timeouts++ }
		for _, step := range []struct {
			after    time.Duration
			holder   string
			timeouts int
		}{{enginetest.TTL - time.Second, holder, 0}, {time.Second, next, 1}, {time.Second, next, 1}} {
			time.Sleep(step.after)
			for _, uid := range []string{holder, next} {
				_, err := r.Engine.Heartbeat(t.Context(), uid, nil, 0)
				must(t, err)
			}
			must(t, d.Rewrite(t.Context(), []store.Key{store.ObjectKey(web)}))
			if got := r.Get("web").GetMemberUid(); got != step.holder || timeouts != step.timeouts {
				t.Fatalf("%q holds it after %d timeouts, want %+v", got, timeouts, step)
			}
		}
	})
}
