package reconcile

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// A pass that hid its failure would count as done, and its work would wait for the next change.
func TestEveryPassReportsThatTheStoreHasStopped(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *replica) {
		dead := r.register("single", tenurev1.Agent_SINGLE_ACTIVE)
		r.register("single", tenurev1.Agent_SINGLE_ACTIVE)
		r.register("sharded", tenurev1.Agent_SHARDED)
		for i := range manyClaims {
			must(r.acquire(dead, i, rules.Terms{}))
			r.write(func(tx *store.Tx) {
				tx.PutRecord(store.ObjectKey(object(manyClaims+i)), &storev1.Record{Agent: "sharded", Sticky: true})
				tx.PutMember(&storev1.Member{Agent: "gone", Name: fmt.Sprint(i), Uid: fmt.Sprint(i)})
				tx.PutConflict(store.ConflictKey(object(i), "a", "b", ""), &storev1.Conflict{})
			})
		}
		r.write(func(tx *store.Tx) {
			tx.PutRecord(store.ObjectKey(object(-1)), &storev1.Record{Kind: "Job"})
			tx.PutRecord(store.ObjectKey(object(-2)), &storev1.Record{Agent: "single", HolderUid: dead, Drain: &storev1.Drain{}})
			tx.PutPolicySet(&storev1.PolicySet{Version: 1, Unmatched: []*storev1.Region{{Version: 1, Kind: "job"}}})
		})
		r.endLease(dead)
		s, loops := r.snapshot(), New(r.Config)
		history := &compactor{Config: r.Config, seen: []revisionAt{{time.Now().Add(-time.Hour), s.Revision}}}
		r.stop()

		for name, p := range map[string]pass{
			"lapse": loops.lapse, "deaths": loops.recordDeaths, "drain": loops.drain, "arrange": loops.arrange, "shard": loops.newShardPass(),
			"rematch": r.Engine.Rematch, "configs": r.Engine.SweepConfigs, "sweep": loops.sweep, "conflicts": loops.expireConflicts,
			"compact": history.compact, "placement": loops.newPlacementPass(),
		} {
			if err := p(r.ctx, s); !errors.Is(err, store.ErrUnavailable) && !errors.Is(err, context.Canceled) {
				t.Errorf("%s returned %v, want it to fail for that reason", name, err)
			}
		}
	})
}
