//go:build !short

package reconcile

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/store/embedded"
)

const smallQuota = 8 << 20

// newReplica returns a replica on a real etcd. These tests depend on how that lays out its file.
func newReplica(t *testing.T, quota int64) *replica {
	t.Parallel()
	r, _ := openReplica(t, t.TempDir(), quota)
	return r
}

func openReplica(t *testing.T, dir string, quota int64) (*replica, *embedded.Etcd) {
	etcd := must(embedded.Start(t.Context(), embedded.Config{Dir: dir, QuotaBytes: quota, UnsafeNoSync: true}))
	t.Cleanup(etcd.Close)
	return startReplica(t, store.Config{Client: etcd.Client()}), etcd
}

// fill acquires objects with 1 KB configs until the store stays tight, and returns their holds.
func (r *replica) fill(uid string) (holds []engine.Hold) {
	const perCall = 50
	r.await("the store is tight", func() bool {
		wants := make([]engine.Want, perCall)
		for i := range wants {
			wants[i] = engine.Want{Object: object(len(holds) + i), Terms: rules.Terms{Config: configOf(1 << 10)}}
		}
		for i, grant := range r.Engine.AcquireEach(r.ctx, engine.Batch{UID: uid, Wants: wants}) {
			if api.ReasonOf(grant.Err) == api.ReasonStoreFull {
				return true
			}
			holds = append(holds, engine.Hold{Object: wants[i].Object, Token: must(grant.Claim, grant.Err).GetToken()})
		}
		return false
	})
	return holds
}

// overfill writes records past the reserve, as growing configs can, until etcd raises its alarm.
func (r *replica) overfill(uid string) (holds []engine.Hold) {
	for i := range 3 * smallQuota / 2 / (60 << 10) {
		holds = append(holds, engine.Hold{Object: object(i), Token: must(r.acquire(uid, i, rules.Terms{})).GetToken()})
	}
	for _, hold := range holds {
		if _, err := r.Engine.Update(r.ctx, uid, hold.Object, hold.Token, rules.Amendment{Config: configOf(60 << 10)}); errors.Is(err, store.ErrFull) {
			break
		}
	}
	r.await("etcd has raised its alarm", func() bool { return r.Store.Space().Alarmed })
	return holds
}

// awaitRoom waits until a new member gets a new object.
func (r *replica) awaitRoom() {
	r.t.Helper()
	r.await("the store has room", func() bool {
		if space := r.Store.Space(); space.Alarmed || space.Used > space.Quota/4*3 {
			return false
		}
		member, err := r.Engine.Register(r.ctx, &storev1.Member{Agent: "newcomer", TtlSeconds: 3600}, allActive)
		if err == nil {
			_, err = r.acquire(member.GetUid(), -1, rules.Terms{})
		}
		return err == nil
	})
}

func TestTheReserveOutlastsTheLapsesOfATightStore(t *testing.T) {
	r := newReplica(t, smallQuota)
	r.startLoops()
	uid := r.register("a", allActive)
	r.fill(uid)
	must(0, r.Engine.Deregister(r.ctx, uid))
	r.await("every claim has lapsed", func() bool { return !r.snapshot().Holding(uid) })
	r.awaitRoom()
	// An alarm is logged by the loop that it fails, and lasts until a defragmentation.
	if strings.Contains(r.log.String(), store.ErrFull.Error()) {
		t.Errorf("etcd ran out of space:\n%s", &r.log)
	}
}

func TestClaimsThatAreFreedHereAndThereMakeRoom(t *testing.T) {
	r := newReplica(t, smallQuota)
	r.HistoryRetention = time.Millisecond
	uid := r.register("a", allActive)
	holds := r.fill(uid)
	r.startLoops()
	for i := 0; i < len(holds); i += 3 {
		// In so small a store, scattered writes can grow the file to its quota. The one that meets the alarm is sent again.
		r.await("the claim is released", func() bool { return r.Engine.Release(r.ctx, uid, holds[i:i+1])[0].Err == nil })
	}
	r.awaitRoom()
}

func TestAFullStoreComesBackOnceClaimsAreReleased(t *testing.T) {
	t.Parallel()
	// Loops that start later defragment a file that has no records left, and all of their history.
	for name, loopsFirst := range map[string]bool{"while the loops run": true, "before they do": false} {
		t.Run(name, func(t *testing.T) {
			r := newReplica(t, smallQuota)
			uid := r.register("a", allActive)
			holds := r.overfill(uid)
			if loopsFirst {
				r.startLoops()
			}
			for _, released := range r.Engine.Release(r.ctx, uid, holds) {
				if !released.OK {
					t.Fatalf("a full store refused a release: %v", released.Err)
				}
			}
			if !loopsFirst {
				r.startLoops()
			}
			r.awaitRoom()
		})
	}
}

func TestAFullStoreComesBackAfterARestart(t *testing.T) {
	for name, c := range map[string]struct {
		deregister bool
		quota      int64
	}{
		"its holder has gone": {deregister: true, quota: smallQuota},
		"with a higher quota": {quota: 2 * smallQuota},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			r, etcd := openReplica(t, dir, smallQuota)
			const sticky = -2
			uid := r.register("a", allActive)
			must(r.acquire(uid, sticky, rules.Terms{Sticky: true}))
			r.overfill(uid)
			if c.deregister {
				must(0, r.Engine.Deregister(r.ctx, uid))
			}
			r.stop()
			etcd.Close()

			r, _ = openReplica(t, dir, c.quota)
			r.startLoops()
			r.awaitRoom()
			if kept := r.stored(sticky); kept.GetAgent() != "a" {
				t.Errorf("the sticky claim has become %v", kept)
			}
		})
	}
}

func TestAFileThatIsMostlyEmptyShrinks(t *testing.T) {
	t.Parallel()
	r, etcd := openReplica(t, t.TempDir(), 0)
	r.Compaction = time.Second
	value := strings.Repeat("x", 1<<20)
	r.await("the file is large", func() bool {
		must(etcd.Client().Put(r.ctx, "/history", value))
		return r.Store.Space().File > 264<<20
	})
	r.startLoops()
	r.await("the file has shrunk", func() bool { return r.Store.Space().File < 8<<20 })
	must(r.acquire(r.register("a", allActive), 0, rules.Terms{}))
}
