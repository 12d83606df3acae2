package test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/store"
)

const megabit = 1_000_000 / 8

// runStore returns a ready store, and a context that bounds the test's waits.
func runStore(t *testing.T, etcdAddr string) (context.Context, *store.Store) {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{etcdAddr}, MaxCallRecvMsgSize: math.MaxInt32, Logger: zap.NewNop()})
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), 2*waitLimit)
	t.Cleanup(cancel)
	s, err := store.Open(ctx, store.Config{Client: client})
	must(t, err)
	var running sync.WaitGroup
	running.Go(func() { _ = s.Run(ctx) }) // The waits tell what went wrong.
	t.Cleanup(running.Wait)
	must(t, s.WaitReady(ctx))
	return ctx, s
}

// writeMegabytes writes ten records to the megabyte, and returns the last revision.
func writeMegabytes(ctx context.Context, t *testing.T, s *store.Store, megabytes int) (revision int64) {
	t.Helper()
	for i := range 10 * megabytes {
		snapshot, err := s.Snapshot(ctx)
		must(t, err)
		tx := snapshot.Begin()
		tx.PutRecord(store.ObjectKey(api.Object{Kind: "Job", Name: fmt.Sprint(i)}), &storev1.Record{Agent: strings.Repeat("a", 100_000)})
		result := s.Commit(ctx, tx)[0]
		must(t, result.Err)
		revision = result.Revision
	}
	return revision
}

func TestMirrorCatchesUpOverASlowLink(t *testing.T) {
	t.Parallel()
	etcd := startEtcd(t)
	link := servertest.NewProxy(t, etcd.Endpoint())
	_, writer := runStore(t, etcd.Endpoint())
	ctx, behind := runStore(t, link.Addr())
	link.Drop()
	link.Cut() // or the old watch would get the changes one by one
	revision := writeMegabytes(ctx, t, writer, 20)
	link.Heal()
	link.Throttle(100 * megabit)
	eventually(t, "the mirror has caught up", func() bool {
		snapshot, err := behind.Sync(ctx)
		return err == nil && snapshot.Revision >= revision
	})
}

func TestHistoryIsReplayedOverASlowLink(t *testing.T) {
	t.Parallel()
	etcd := startEtcd(t)
	ctx, writer := runStore(t, etcd.Endpoint())
	before := revisionOf(t, etcd)
	through := writeMegabytes(ctx, t, writer, 12)
	link := servertest.NewProxy(t, etcd.Endpoint())
	_, latecomer := runStore(t, link.Addr())
	link.Throttle(20 * megabit)
	replayed := 0
	must(t, latecomer.Replay(ctx, before, through, func(changes []store.Change) error {
		replayed += len(changes)
		return nil
	}))
	if replayed != 120 {
		t.Errorf("got %d changes, want 120", replayed)
	}
}
