package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/embedded"
	"github.com/tenure-cp/tenure/store/internal/format"
)

// severalPages is more records than the first page of a load has.
const severalPages = 768

// must takes a call's results, and stops the test run on its error.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startEtcd(t *testing.T) *clientv3.Client {
	t.Helper()
	t.Parallel()
	server := must(embedded.Start(t.Context(), embedded.Config{Dir: t.TempDir(), UnsafeNoSync: true}))
	t.Cleanup(server.Close)
	return server.Client()
}

func startStore(t *testing.T, client *clientv3.Client) *Store {
	t.Helper()
	return startStoreWith(t, Config{Client: client})
}

func startStoreWith(t *testing.T, cfg Config) *Store {
	t.Helper()
	s := must(Open(t.Context(), cfg))
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := s.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(wg.Wait)
	must(s.Sync(t.Context()))
	return s
}

func keyNumber(i int) Key { return ObjectKey(api.Object{Kind: "Job", Name: fmt.Sprintf("%05d", i)}) }

// claim reads an object and gives it to an agent.
func claim(s *Snapshot, i int, agent string) *Tx {
	tx := s.Begin()
	tx.Entry(keyNumber(i))
	tx.PutRecord(keyNumber(i), &storev1.Record{Agent: agent, HolderUid: agent + "1"})
	return tx
}

func mustCommit(t *testing.T, s *Store, txs ...*Tx) (revision int64) {
	t.Helper()
	for _, result := range s.Commit(t.Context(), txs...) {
		revision = max(revision, must(result.Revision, result.Err))
	}
	return revision
}

func count(s *Snapshot, q Query) (n int) {
	for range s.Entries(q) {
		n++
	}
	return n
}

func TestOpenRefusesANewerFormat(t *testing.T) {
	client := startEtcd(t)
	must(client.Put(t.Context(), "/tenure/meta", string(must(proto.Marshal(&storev1.Meta{Format: format.Version + 1})))))
	if _, err := Open(t.Context(), Config{Client: client}); err == nil || !strings.Contains(err.Error(), "upgrade tenure") {
		t.Errorf("got %v, want advice to upgrade", err)
	}
}

func TestWaitingWritesShareTransactions(t *testing.T) {
	s := startStore(t, startEtcd(t))
	before := must(s.Sync(t.Context()))
	txs := make([]*Tx, 1000)
	for i := range txs {
		txs[i] = claim(before, i, "a")
	}
	if revisions := mustCommit(t, s, txs...) - before.Revision; revisions != 8 {
		t.Errorf("1,000 writes took %d revisions, want 8", revisions)
	}
	if old, now := count(before, Query{}), count(must(s.Sync(t.Context())), Query{Agent: "a"}); old != 0 || now != 1000 {
		t.Errorf("the old snapshot has %d records and the new one %d, want 0 and 1000", old, now)
	}
}

func TestAFailedGuardSparesItsNeighbours(t *testing.T) {
	client := startEtcd(t)
	s, other := startStore(t, client), startStore(t, client)
	stale := must(s.Sync(t.Context()))
	txs := make([]*Tx, 300)
	for i := range txs {
		txs[i] = claim(stale, i, "a")
		if i%100 == 7 {
			mustCommit(t, other, claim(stale, i, "b"))
		}
	}
	for i, result := range s.Commit(t.Context(), txs...) {
		if lost := i%100 == 7; lost != errors.Is(result.Err, ErrConflict) || !lost && result.Err != nil {
			t.Errorf("write %d: %v", i, result.Err)
		}
	}
	if now := must(other.Sync(t.Context())); count(now, Query{Agent: "a"}) != 297 || count(now, Query{HolderUID: "b1"}) != 3 {
		t.Error("the stored records are not those that were acknowledged")
	}
}

func TestWritesToOneKeyHaveOneWinner(t *testing.T) {
	s := startStore(t, startEtcd(t))
	before := must(s.Sync(t.Context()))
	txs := make([]*Tx, 200)
	for i := range txs {
		txs[i] = claim(before, 0, "a")
	}
	for i, result := range s.Commit(t.Context(), txs...) {
		if won := i == 0; won != (result.Err == nil) || !won && !errors.Is(result.Err, ErrConflict) {
			t.Errorf("write %d: %v", i, result.Err)
		}
	}
}

func TestAWriteIsGuardedOnTheLeaseThatItRead(t *testing.T) {
	s := startStore(t, startEtcd(t))
	member := &storev1.Member{Uid: "a1", Agent: "a", Name: "pod", LeaseId: must(s.GrantLease(t.Context(), time.Minute))}
	register := must(s.Sync(t.Context())).Begin()
	register.AttachMember(member)
	mustCommit(t, s, register)

	tx := claim(must(s.Sync(t.Context())), 0, "a")
	if _, live := tx.Member("a1"); !live {
		t.Fatal("a new member is not live")
	}
	must(0, s.RevokeLease(t.Context(), member.LeaseId))
	if err := s.Commit(t.Context(), tx)[0].Err; !errors.Is(err, ErrConflict) {
		t.Errorf("got %v, want a conflict", err)
	}
	if m, live := must(s.Sync(t.Context())).Member("a1"); live || m.GetName() != "pod" {
		t.Errorf("got %v and live=%t, want the record of a dead member", m, live)
	}
}

func TestATokenIsTheRevisionOfItsGrant(t *testing.T) {
	s := startStore(t, startEtcd(t))
	granted := mustCommit(t, s, claim(must(s.Sync(t.Context())), 0, "a"))
	for range 2 { // and a rewrite keeps it
		now := must(s.Sync(t.Context()))
		r := now.Decode(now.Entry(keyNumber(0)))
		if r.GetToken() != granted {
			t.Fatalf("got token %d, want %d", r.GetToken(), granted)
		}
		tx := now.Begin()
		tx.PutRecord(keyNumber(0), r)
		mustCommit(t, s, tx)
	}
}

func TestSyncPassesOtherPeoplesWrites(t *testing.T) {
	client := startEtcd(t)
	s := startStore(t, client)
	revision := must(client.Put(t.Context(), "/tenure-other/o/x", "")).Header.Revision
	if now := must(s.Sync(t.Context())); now.Revision < revision || count(now, Query{}) != 0 {
		t.Errorf("got %d records at revision %d, want none at %d", count(now, Query{}), now.Revision, revision)
	}
}

func TestOneReplicaLeadsAtATime(t *testing.T) {
	client := startEtcd(t)
	leaders := make(chan context.CancelFunc, 2)
	var wg sync.WaitGroup
	defer wg.Wait()
	for range 2 {
		s := startStore(t, client)
		ctx, resign := context.WithCancel(t.Context())
		defer resign()
		wg.Go(func() { s.Campaign(ctx, func(ctx context.Context) { leaders <- resign; <-ctx.Done() }) })
	}
	resign := <-leaders
	for must(client.Get(t.Context(), "/tenure/e/", clientv3.WithPrefix())).Count < 2 {
		time.Sleep(time.Millisecond)
	}
	if len(leaders) != 0 {
		t.Fatal("both lead")
	}
	resign()
	<-leaders
}
