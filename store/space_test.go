package store

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/embedded"
	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/backup"
	"github.com/tenure-cp/tenure/store/internal/election"
	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/keys"
)

func waitUntil(t *testing.T, what string, isTrue func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !isTrue(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// startFullEtcd returns an etcd that has raised its alarm over the key "/filler", and a store with one record in it.
func startFullEtcd(t *testing.T) (*clientv3.Client, *Store) {
	t.Helper()
	t.Parallel()
	server := must(embedded.Start(t.Context(), embedded.Config{Dir: t.TempDir(), UnsafeNoSync: true, QuotaBytes: 4 << 20}))
	t.Cleanup(server.Close)
	s := startStore(t, server.Client())
	mustCommit(t, s, claim(must(s.Sync(t.Context())), 0, "a"))
	waitUntil(t, "etcd is full", func() bool {
		_, err := server.Client().Put(t.Context(), "/filler", string(make([]byte, 256<<10)))
		return errors.Is(etcd.Classify(err), ErrFull) && s.Space().Alarmed
	})
	return server.Client(), s
}

func TestCompactingAndDefragmentingEmptyAFullEtcd(t *testing.T) {
	client, s := startFullEtcd(t)
	removed := must(client.Delete(t.Context(), "/filler"))
	// A read that is under way keeps etcd from freeing pages, so one try may not do.
	waitUntil(t, "the freed pages are counted without another write", func() bool {
		must(0, s.Compact(t.Context(), removed.Header.Revision))
		return s.Space().Used <= s.Space().Quota/4
	})
	must(0, s.Defragment(t.Context()))
	if space := s.Space(); space.Alarmed || space.File > space.Quota/4 {
		t.Errorf("after defragmenting, got %+v, want a small file and no alarm", space)
	}
	mustCommit(t, s, claim(must(s.Sync(t.Context())), 1, "a"))
}

func TestRefusedWritesTakeNoRoom(t *testing.T) {
	_, s := startFullEtcd(t)
	tx := must(s.Sync(t.Context())).Begin()
	tx.PutRecord(keyNumber(1), &storev1.Record{Config: make([]byte, 512<<10)})
	if result := s.Commit(t.Context(), tx)[0]; !errors.Is(result.Err, ErrFull) || s.gauge.Unmeasured() >= 512<<10 {
		t.Errorf("got %v, and %d bytes counted as written", result.Err, s.gauge.Unmeasured())
	}
}

func TestAFullEtcdTakesADeleteThatComesWithPuts(t *testing.T) {
	_, s := startFullEtcd(t)
	at := must(s.Sync(t.Context()))
	remove := at.Begin()
	remove.DeleteRecord(keyNumber(0))
	results := s.Commit(t.Context(), claim(at, 1, "a"), remove, claim(at, 2, "a"))
	if !errors.Is(results[0].Err, ErrFull) || results[1].Err != nil || !errors.Is(results[2].Err, ErrFull) {
		t.Errorf("got %v, want the puts refused and the delete done", results)
	}
}

// campaign returns whether the store leads at the moment.
func campaign(t *testing.T, s *Store) (leads func() bool) {
	var leading atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		s.Campaign(t.Context(), func(ctx context.Context) {
			leading.Store(true)
			<-ctx.Done()
			leading.Store(false)
		})
	})
	t.Cleanup(wg.Wait)
	return leading.Load
}

func TestAFullEtcdStillHasALeader(t *testing.T) {
	client, s := startFullEtcd(t)
	leads := campaign(t, s)
	waitUntil(t, "the replica leads", leads)

	must(0, s.Compact(t.Context(), must(client.Delete(t.Context(), "/filler")).Header.Revision))
	must(0, s.Defragment(t.Context()))
	waitUntil(t, "it is elected", func() bool { return election.Leader(&must(s.Sync(t.Context())).tables) != "" && leads() })
}

// spiedReads calls beforeRead ahead of each read, which fails if that does.
type spiedReads struct {
	backend.Etcd
	beforeRead func(key string) error
}

func (s spiedReads) Range(ctx context.Context, request *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	if err := s.beforeRead(string(request.Key)); err != nil {
		return nil, err
	}
	return s.Etcd.Range(ctx, request)
}

func spyOnReads(client *clientv3.Client, beforeRead func(key string) error) Config {
	return Config{Backend: spiedReads{must(backend.New(client)), beforeRead}}
}

func TestAReplicaThatIsNotReadyGivesUpTheLead(t *testing.T) {
	client := startEtcd(t)
	var unreadable atomic.Bool // while its lease can still be renewed
	first := startStoreWith(t, spyOnReads(client, func(string) error {
		if unreadable.Load() {
			return errors.New("no answer")
		}
		return nil
	}))
	firstLeads := campaign(t, first)
	waitUntil(t, "the first replica leads", firstLeads)
	secondLeads := campaign(t, startStore(t, client))

	unreadable.Store(true)
	first.mirror.DropWatch(ErrUnavailable)
	waitUntil(t, "the second leads instead", func() bool { return secondLeads() && !firstLeads() })
}

func claimMany(t *testing.T, s *Store, n int) {
	t.Helper()
	at, txs := must(s.Sync(t.Context())), make([]*Tx, n)
	for i := range txs {
		txs[i] = claim(at, i, "a")
	}
	mustCommit(t, s, txs...)
}

func TestABackupOutlastsACompaction(t *testing.T) {
	client := startEtcd(t)
	s := startStore(t, client)
	claimMany(t, s, severalPages)
	for _, unknown := range []Key{"b/from a later release", "z/from a later release"} {
		must(client.Put(t.Context(), s.keyspace.Path(string(unknown)), "kept"))
	}
	at := must(s.Sync(t.Context()))
	want := map[Key]string{}
	for _, kv := range must(client.Get(t.Context(), s.keyspace.Prefix, clientv3.WithPrefix())).Kvs {
		want[Key(s.keyspace.KeyOf(kv))] = string(kv.Value)
	}
	maps.DeleteFunc(want, func(key Key, _ string) bool { return keys.EndsWithEpoch(string(key)) })

	var file bytes.Buffer
	must(0, s.Backup(t.Context(), at, &file, func(done, _ int64) {
		if done == 1 {
			must(0, s.Compact(t.Context(), mustCommit(t, s, claim(at, severalPages-1, "b"))))
		}
	}))
	got := map[Key]string{}
	must(backup.Read(&file, func(item *storev1.BackupItem) error {
		got[Key(item.Key)] = string(item.Value)
		return nil
	}))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if err := s.Backup(t.Context(), at, &file, nil); !errors.Is(err, ErrCompacted) || file.Len() > 0 {
		t.Errorf("a snapshot that is too old gave %v and %d bytes, want ErrCompacted and none", err, file.Len())
	}
}

func TestForeignKeysAreFoundOnBothSidesOfThePrefix(t *testing.T) {
	client := startEtcd(t)
	s := startStore(t, client)
	for _, key := range []string{"/registry/pods", "/tenure", "/tenure0", "zone"} {
		if found := must(s.ForeignKey(t.Context())); found != "" {
			t.Errorf("found %q where the store is alone", found)
		}
		must(client.Put(t.Context(), key, ""))
		if found := must(s.ForeignKey(t.Context())); found != key {
			t.Errorf("found %q, want %q", found, key)
		}
		must(client.Delete(t.Context(), key))
	}
}
