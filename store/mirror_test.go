package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"

	"github.com/tenure-cp/tenure/store/internal/wait"
)

// gatedWatcher lets a test delay the start of etcd's watches.
type gatedWatcher struct {
	clientv3.Watcher
	gate    sync.Mutex
	arrived chan struct{}
}

func (w *gatedWatcher) Watch(ctx context.Context, key string, opts ...clientv3.OpOption) clientv3.WatchChan {
	wait.Wake(w.arrived)
	w.gate.Lock()
	defer w.gate.Unlock()
	return w.Watcher.Watch(ctx, key, opts...)
}

func TestMirrorRecoversFromCompaction(t *testing.T) {
	client := startEtcd(t)
	watcher := &gatedWatcher{Watcher: client.Watcher, arrived: make(chan struct{}, 1)}
	gated := clientv3.NewCtxClient(t.Context())
	gated.KV, gated.Lease, gated.Maintenance, gated.Watcher = client.KV, client.Lease, client.Maintenance, watcher
	s, other := startStore(t, gated), startStore(t, client)
	mustCommit(t, s, claim(must(s.Sync(t.Context())), 0, "gone"))
	must(s.Sync(t.Context()))
	<-watcher.arrived

	var lost bool
	cancel := s.Subscribe(func(u Update) { lost = lost || u.Snapshot == nil })
	watcher.gate.Lock()
	s.mirror.DropWatch(ErrUnavailable)
	<-watcher.arrived
	remove := must(other.Sync(t.Context())).Begin()
	remove.DeleteRecord(keyNumber(0))
	mustCommit(t, other, remove)
	txs := make([]*Tx, severalPages)
	for i := range txs {
		txs[i] = claim(remove.Snapshot(), i+1, "a")
	}
	must(client.Compact(t.Context(), mustCommit(t, other, txs...)))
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
	start := mustCommit(t, s, claim(must(s.Sync(t.Context())), 0, "a"))
	var end int64
	for _, agent := range []string{"b", "c", "d"} {
		end = mustCommit(t, s, claim(must(s.Sync(t.Context())), 0, agent))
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
	if moves := must(replay(latecomer)); len(moves) != 2 {
		t.Errorf("got %q from a store that has read them from etcd before", moves)
	}
	if _, err := replay(startStore(t, client)); !errors.Is(err, ErrCompacted) {
		t.Errorf("got %v after compaction, want ErrCompacted", err)
	}
}

func TestReplaysShareOneWatchOfHistoryIfItFitsInMemory(t *testing.T) {
	client := startEtcd(t)
	s := startStore(t, client)
	start := must(s.Sync(t.Context())).Revision
	write := func(count int) (end int64) {
		for range count {
			tx := must(s.Sync(t.Context())).Begin()
			tx.PutRecord(ObjectKey(api.Object{Kind: "Pod", Name: "large"}), &storev1.Record{Config: make([]byte, 900<<10)})
			end = mustCommit(t, s, tx)
		}
		return end
	}
	// replayMany returns how many watches ten replays cost on a store that has just started.
	replayMany := func(end int64, want int) int64 {
		watcher := &mutedWatcher{Watcher: client.Watcher}
		counted := clientv3.NewCtxClient(t.Context())
		counted.KV, counted.Lease, counted.Maintenance, counted.Watcher = client.KV, client.Lease, client.Maintenance, watcher
		latecomer := startStore(t, counted)
		must(latecomer.Sync(t.Context()))
		before := watcher.started.Load()
		var replays sync.WaitGroup
		for range 10 {
			replays.Go(func() {
				got := 0
				err := latecomer.Replay(t.Context(), start, end, func(changes []Change) error { got += len(changes); return nil })
				if err != nil || got != want {
					t.Errorf("got %d changes and the error %v, want %d", got, err, want)
				}
			})
		}
		replays.Wait()
		return watcher.started.Load() - before
	}
	if watches := replayMany(write(1), 1); watches > 5 { // A slow watch may be replaced.
		t.Errorf("ten replays cost %d watches", watches)
	}
	replayMany(write(10), 11) // With their previous values they are too large to keep.
}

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
	mustCommit(t, s, claim(before, 0, "a"))
	if got := count(must(s.Sync(ctx)), Query{}); got != 1 {
		t.Errorf("got %d records, want 1", got)
	}
}
