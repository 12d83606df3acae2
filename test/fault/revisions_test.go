//go:build linux

package fault

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/test/internal/workload"
)

// silenceLimit is how long the harness stays with an etcd member that says nothing.
const silenceLimit = 250 * time.Millisecond

// readRevisions reads every revision straight from etcd, until ctx ends.
func (c *cluster) readRevisions(ctx context.Context) {
	// The first reply after a gap can hold all of the filler, so each fruitless try gets longer.
	for i, first := 0, silenceLimit; ctx.Err() == nil; i++ {
		first = min(2*first, 8*time.Second)
		watch, cancel := context.WithCancel(ctx)
		silence := time.AfterFunc(first, cancel)
		for reply := range c.etcd[i%len(c.etcd)].client.Watch(watch, "", clientv3.WithPrefix(), clientv3.WithRev(c.run.Revisions.Latest()+1)) {
			c.run.Revisions.Add(writesOf(reply.Events), now())
			if len(reply.Events) > 0 {
				first = silenceLimit
				silence.Reset(silenceLimit)
			}
		}
		cancel()
	}
}

func writesOf(events []*clientv3.Event) (writes []*mvccpb.KeyValue) {
	for _, event := range events {
		if strings.HasPrefix(string(event.Kv.Key), filler) {
			event.Kv.Value = nil // It would take gigabytes to keep.
		}
		writes = append(writes, event.Kv)
	}
	return writes
}

// sampleRevisions keeps asking etcd for its revision, which shows before when each later one was not made.
func (c *cluster) sampleRevisions(ctx context.Context) {
	for i := 0; workload.Sleep(ctx, 20*time.Millisecond); {
		attempt, cancel := context.WithTimeout(ctx, silenceLimit)
		at := now()
		if revision, err := c.etcd[i%len(c.etcd)].revision(attempt); err == nil {
			c.run.Revisions.Sample(revision, at)
		} else {
			i++
		}
		cancel()
	}
}

// awaitRevisions returns once the harness has read all that etcd had when it was called.
func (c *cluster) awaitRevisions(ctx context.Context, n *etcdNode) error {
	target, err := n.revision(ctx)
	for err == nil && c.run.Revisions.Latest() < target {
		if !workload.Sleep(ctx, 5*time.Millisecond) {
			return errors.New("the harness has not caught up with etcd")
		}
	}
	return err
}
