package commit

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallerWaitsForItsOwnWriteAfterEtcdIsRestored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lag = time.Millisecond
		c := New(Config{AwaitMirror: func(context.Context, int64, bool) { time.Sleep(lag) }})
		for _, revision := range []int64{1000, 5} {
			caller := &call{done: make(chan struct{})}
			caller.unfinished.Store(1)
			g := newGroup()
			g.add(&Request{Txn: &Txn{Writes: []Write{{Key: "k"}}}, call: caller})
			go c.answer(t.Context(), g, []Result{{Revision: revision}})

			<-caller.done
			answered := time.Now()
			c.AwaitAnswered(t.Context())
			if waited := time.Since(answered); waited != lag {
				t.Errorf("after revision %d it waited %v for the mirror, want %v", revision, waited, lag)
			}
		}
	})
}
