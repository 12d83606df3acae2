package store

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// heldWatcher lets a test hold up the start of etcd's watches.
type heldWatcher struct {
	clientv3.Watcher
	gate    sync.Mutex
	arrived chan struct{}
}

func (w *heldWatcher) Watch(ctx context.Context, key string, opts ...clientv3.OpOption) clientv3.WatchChan {
	signal(w.arrived)
	w.gate.Lock()
	defer w.gate.Unlock()
	return w.Watcher.Watch(ctx, key, opts...)
}

func TestMirrorRecoversFromCompaction(t *testing.T) {
	client := startEtcd(t)
	watcher := &heldWatcher{Watcher: client.Watcher, arrived: make(chan struct{}, 1)}
	held := clientv3.NewCtxClient(t.Context())
	held.KV, held.Lease, held.Maintenance, held.Watcher = client.KV, client.Lease, client.Maintenance, watcher
	s, other := startStore(t, held), startStore(t, client)
	commit(t, s, claim(must(s.Sync(t.Context())), 0, "gone"))
	must(s.Sync(t.Context()))
	<-watcher.arrived

	var lost bool
	cancel := s.Subscribe(func(u Update) { lost = lost || u.Snapshot == nil })
	watcher.gate.Lock()
	s.mirror.doubt(ErrUnavailable)
	<-watcher.arrived
	remove := must(other.Sync(t.Context())).Begin()
	remove.DeleteRecord(keyNumber(0))
	commit(t, other, remove)
	txs := make([]*Tx, 3*minPageKeys)
	for i := range txs {
		txs[i] = claim(remove.Snapshot(), i+1, "a")
	}
	must(client.Compact(t.Context(), commit(t, other, txs...)))
	watcher.gate.Unlock()

	now := must(s.Sync(t.Context()))
	cancel()
	if !lost {
		t.Error("subscribers were not told that changes may be missing")
	}
	if count(now, Query{Agent: "gone"}) != 0 || count(now, Query{}) != len(txs) {
		t.Errorf("got %d records, want the %d new ones alone", count(now, Query{}), len(txs))
	}
}

func TestReplay(t *testing.T) {
	client := startEtcd(t)
	s := startStore(t, client)
	start := commit(t, s, claim(must(s.Sync(t.Context())), 0, "a"))
	var end int64
	for _, agent := range []string{"b", "c", "d"} {
		end = commit(t, s, claim(must(s.Sync(t.Context())), 0, agent))
	}
	must(s.Sync(t.Context()))
	replay := func(s *Store) (moves []string, err error) {
		err = s.Replay(t.Context(), start, end-1, func(changes []Change) error {
			for _, c := range changes {
				moves = append(moves, c.Prev.Summary().Agent+c.Next.Summary().Agent)
			}
			return nil
		})
		return moves, err
	}

	latecomer := startStore(t, client)
	for source, s := range map[string]*Store{"memory": s, "etcd": latecomer} {
		if diff := cmp.Diff([]string{"ab", "bc"}, must(replay(s))); diff != "" {
			t.Errorf("from %s: %s", source, diff)
		}
	}
	must(client.Compact(t.Context(), end))
	if _, err := replay(latecomer); !errors.Is(err, ErrCompacted) {
		t.Errorf("got %v after compaction, want ErrCompacted", err)
	}
}
