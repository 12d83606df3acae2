package space

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-cp/tenure/store/storeinfo"
)

func TestOnlyLargeWritesWaitBehindLargeWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, tight := newPacer(), storeinfo.Space{Used: 56 << 20, Quota: 64 << 20}
		waited := func(usage storeinfo.Space, bytes int) time.Duration {
			began := time.Now()
			p.delay(t.Context(), usage, bytes)
			return time.Since(began)
		}
		var lapses sync.WaitGroup
		defer lapses.Wait()
		for range 3 {
			lapses.Go(func() { waited(tight, 1<<20) })
		}
		synctest.Wait()

		if got := waited(tight, 0) + waited(storeinfo.Space{Used: 1, Quota: 64 << 20}, 1<<20); got != 0 {
			t.Errorf("a delete, and a write to a store with room, waited %s", got)
		}
		small := waited(tight, 1<<10)
		if want := time.Second / 1024; small != want {
			t.Errorf("a small write waited %s, want %s", small, want)
		}
		if got, want := small+waited(tight, 1<<20), 4*time.Second; got != want {
			t.Errorf("the fourth megabyte was written after %s, want %s", got, want)
		}
	})
}
