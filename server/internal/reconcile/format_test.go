package reconcile

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/memetcd"
)

func TestTheFormatIsRaisedAMinuteAfterTheLastReplicaAgrees(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := memetcd.New(memetcd.Config{})
		start := func(keepFormat bool) *replica {
			r := startReplica(t, store.Config{Backend: etcd, KeepFormat: keepFormat})
			r.Sole = false
			r.startLoops()
			return r
		}
		first := start(true)
		elected := start(false)
		time.Sleep(time.Second)
		second := start(true)
		wantAfter := func(d time.Duration, want int32) {
			t.Helper()
			time.Sleep(d)
			if got := elected.snapshot().Format(); got != want {
				t.Fatalf("the format is %d, want %d", got, want)
			}
		}
		wantAfter(2*raiseDelay, 1)
		first.stop()
		wantAfter(2*raiseDelay, 1)
		second.stop()
		wantAfter(raiseDelay-time.Second, 1)
		wantAfter(5*time.Second, 2)
	})
}

func TestALoneServerRaisesTheFormatAsItOpensTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lone := store.Config{Backend: memetcd.New(memetcd.Config{}), Sole: true, KeepFormat: true}
		r := startReplica(t, lone)
		r.startLoops()
		time.Sleep(2 * raiseDelay)
		kept := r.snapshot()
		r.stop()

		lone.KeepFormat = false
		raised := startReplica(t, lone).snapshot()
		if kept.Format() != 1 || raised.Format() != 2 || raised.Epoch() != kept.Epoch() {
			t.Errorf("format %d in epoch %d became format %d in epoch %d", kept.Format(), kept.Epoch(), raised.Format(), raised.Epoch())
		}
	})
}
