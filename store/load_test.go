package store

import (
	"context"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/store/internal/keys"
	"github.com/tenure-cp/tenure/store/internal/mirror"
)

func TestALoadOutlastsCompactions(t *testing.T) {
	const records = severalPages
	client := startEtcd(t)
	s := startStore(t, client)
	claimMany(t, s, records)

	// Records on both sides of each page change, and then all history goes.
	pages := 0
	watcher := &startedWatcher{Watcher: client.Watcher, started: make(chan struct{})}
	watched := clientv3.NewCtxClient(t.Context())
	watched.KV, watched.Watcher = client.KV, watcher
	busy := spyOnReads(watched, func(key string) error {
		if key == s.keyspace.Path(keys.Meta) {
			return nil
		}
		<-watcher.started
		pages++
		at := must(s.Sync(t.Context()))
		remove := at.Begin()
		remove.DeleteRecord(keyNumber(pages))
		remove.DeleteRecord(keyNumber(records - pages))
		return s.Compact(t.Context(), mustCommit(t, s, remove, claim(at, 10+pages, "b"), claim(at, records+pages, "b")))
	})
	loaded := must(mirror.Load(t.Context(), must(busy.keyspace()), model{}))

	revisions := func(s *Snapshot) map[Key]int64 {
		all := map[Key]int64{}
		for entry := range s.Entries(Query{}) {
			all[entry.Key] = entry.Revision
		}
		return all
	}
	want := must(s.Sync(t.Context()))
	if diff := cmp.Diff(revisions(want), revisions(loaded)); diff != "" || loaded.Revision != want.Revision || pages < 2 {
		t.Errorf("%d pages gave revision %d, want %d, and these differences:\n%s", pages, loaded.Revision, want.Revision, diff)
	}
}

// startedWatcher closes started once etcd has its first watch.
type startedWatcher struct {
	clientv3.Watcher
	started chan struct{}
	once    sync.Once
}

func (w *startedWatcher) Watch(ctx context.Context, key string, opts ...clientv3.OpOption) clientv3.WatchChan {
	defer w.once.Do(func() { close(w.started) })
	return w.Watcher.Watch(ctx, key, opts...)
}
