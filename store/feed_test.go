package store

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// mutedWatcher makes the watches below a number fall silent, while etcd answers every other call.
type mutedWatcher struct {
	clientv3.Watcher
	started, mutedBelow atomic.Int64
}

func (w *mutedWatcher) Watch(ctx context.Context, key string, opts ...clientv3.OpOption) clientv3.WatchChan {
	number := w.started.Add(1)
	from, to := w.Watcher.Watch(ctx, key, opts...), make(chan clientv3.WatchResponse)
	go func() {
		defer close(to)
		for resp := range from {
			if number >= w.mutedBelow.Load() {
				to <- resp
			}
		}
	}()
	return to
}

func TestMirrorReplacesDeadWatches(t *testing.T) {
	client := startEtcd(t)
	watcher := &mutedWatcher{Watcher: client.Watcher}
	muted := clientv3.NewCtxClient(t.Context())
	muted.KV, muted.Lease, muted.Maintenance, muted.Watcher = client.KV, client.Lease, client.Maintenance, watcher
	s := startStore(t, muted)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	before := must(s.Sync(ctx))
	watcher.mutedBelow.Store(3) // the present one, and the one that replaces it
	commit(t, s, claim(before, 0, "a"))
	if got := count(must(s.Sync(ctx)), Query{}); got != 1 {
		t.Errorf("got %d records, want 1", got)
	}
}

func TestFeedWaitsLongerOnlyForAWatchThatIsCatchingUp(t *testing.T) {
	client := startEtcd(t)
	ctx := t.Context()
	f := must(Config{Client: client}.keyspace()).feed(ctx, 1, make(chan struct{}, 1), false)
	defer f.close()
	confirm := func() { must(f.accept(<-f.responses(), true)) }
	replacedAfter := func(silence time.Duration) bool {
		before := f.responses()
		f.heard = time.Now().Add(-silence)
		f.expect(ctx, f.revision+1)
		return f.responses() != before
	}

	confirm()
	if replacedAfter(2*time.Second) || !replacedAfter(7*time.Second) {
		t.Error("a watch that is catching up must get 6 s")
	}
	confirm()
	if replacedAfter(7*time.Second) || !replacedAfter(13*time.Second) {
		t.Error("the next must get 12 s")
	}
	confirm()
	f.expect(ctx, f.revision)
	if !replacedAfter(time.Second) {
		t.Error("a watch that has caught up must be replaced within a second")
	}
	if !replacedAfter(time.Second) {
		t.Error("so must the next, if etcd does not confirm it")
	}
}

func TestFeedDropsEventsFromBeforeItsStart(t *testing.T) {
	client := startEtcd(t)
	ctx := t.Context()
	first := must(client.Put(ctx, "/tenure/old", "")).Header.Revision
	must(client.Put(ctx, "/tenure/new", ""))
	f := must(Config{Client: client}.keyspace()).feed(ctx, first-1, make(chan struct{}, 1), false)
	defer f.close()
	f.revision = first // as if etcd had begun too early

	var keys []string
	for f.revision == first {
		for _, event := range must(f.accept(<-f.responses(), true)) {
			keys = append(keys, string(event.Kv.Key))
		}
	}
	if !slices.Equal(keys, []string{"/tenure/new"}) {
		t.Errorf("got %q, want only the new key", keys)
	}
}
