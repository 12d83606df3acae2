package store

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/format"
	"github.com/tenure-cp/tenure/store/internal/keys"
	"github.com/tenure-cp/tenure/store/internal/mirror"
)

const fixture = "../test/testdata/format/v1.backup"

func TestEveryCutAndEveryChangedByteIsRefused(t *testing.T) {
	whole := must(os.ReadFile(fixture))
	must(VerifyBackup(bytes.NewReader(whole)))
	for i := range whole {
		changed := slices.Clone(whole)
		changed[i] ^= 0x10
		for how, bad := range map[string][]byte{"cut": whole[:i], "changed": changed, "extended": append(slices.Clip(whole), whole[i])} {
			if _, err := VerifyBackup(bytes.NewReader(bad)); err == nil {
				t.Fatalf("a backup that was %s at byte %d passed", how, i)
			}
		}
	}
}

func TestAnInterruptedRestoreIsNeverServedAndCanBeRepeated(t *testing.T) {
	client := startEtcd(t)
	s := startStore(t, client)
	txs := make([]*Tx, 500)
	for i := range txs {
		txs[i] = claim(must(s.Snapshot(t.Context())), i, "a")
	}
	mustCommit(t, s, txs...)
	var file bytes.Buffer
	must(0, s.Backup(t.Context(), must(s.Sync(t.Context())), &file, func(_, _ int64) {}))

	target := Config{Client: client, Prefix: "/copy"}
	ctx, interrupt := context.WithCancel(t.Context())
	if _, err := Restore(ctx, target, bytes.NewReader(file.Bytes()), RestoreOptions{Progress: func(_, _ int64) { interrupt() }}); err == nil {
		t.Fatal("the restore was not interrupted")
	}
	if _, err := Open(t.Context(), target); !errors.Is(err, format.ErrRestoring) {
		t.Fatalf("opening it gave %v, want %v", err, format.ErrRestoring)
	}
	if grantDelay := must(Restore(t.Context(), target, bytes.NewReader(file.Bytes()), RestoreOptions{})); grantDelay != time.Minute {
		t.Errorf("the restore hold is %v, want a minute", grantDelay)
	}
	must(Open(t.Context(), target))
	if n := must(client.Get(t.Context(), "/copy/o/", clientv3.WithPrefix(), clientv3.WithCountOnly())).Count; n != int64(len(txs)) {
		t.Errorf("got %d records, want %d", n, len(txs))
	}
}

// Tokens that began further ahead by etcd's revision could be above those of a later restore into a fresh etcd.
func TestAnEpochsTokensDoNotLeapByTheRevisionOfEtcd(t *testing.T) {
	const revisions = 100
	client := startEtcd(t)
	for range revisions {
		must(client.Put(t.Context(), "/neighbour", ""))
	}
	ahead := &storev1.Meta{Format: format.Version, TokenBase: 1 << 52} // of the clock, so that tokens can be foretold
	must(client.Put(t.Context(), DefaultPrefix+"/"+keys.Meta, string(must(proto.Marshal(ahead)))))
	s := startStore(t, client)
	at := must(s.Sync(t.Context()))
	var file bytes.Buffer
	must(0, s.Backup(t.Context(), at, &file, func(_, _ int64) {}))

	same, other := Config{Client: client}, Config{Client: client, Prefix: "/copy"}
	must(NewEpoch(t.Context(), same, RestoreOptions{}))
	must(Restore(t.Context(), other, bytes.NewReader(file.Bytes()), RestoreOptions{}))
	for _, cfg := range []Config{same, other} {
		d := must(mirror.Load(t.Context(), must(cfg.keyspace()), model{})).tables
		if leap := d.Token(d.MetaRevision) - at.tables.Token(at.Revision); leap <= 0 || leap >= revisions {
			t.Errorf("under %q tokens rose by %d, want only the few revisions that the restore took", cfg.Prefix, leap)
		}
	}
}

// rewindingEtcd answers reads with its first revision while rewound is set, as if it had been restored from a snapshot.
type rewindingEtcd struct {
	backend.Etcd
	rewound atomic.Bool
}

func (e *rewindingEtcd) Range(ctx context.Context, request *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	resp, err := e.Etcd.Range(ctx, request)
	if err == nil && e.rewound.Load() {
		resp.Header.Revision = 1
	}
	return resp, err
}

func TestAReplicaThatSeesTheRevisionFallWaitsForANewEpoch(t *testing.T) {
	client := startEtcd(t)
	restored := &rewindingEtcd{Etcd: must(backend.New(client))}
	s := startStoreWith(t, Config{Backend: restored})
	before := must(s.Sync(t.Context()))
	restored.rewound.Store(true)
	if _, err := s.Sync(t.Context()); !errors.Is(err, mirror.ErrRewound) {
		t.Fatalf("got %v, want %v", err, mirror.ErrRewound)
	}
	for s.Ready() {
		time.Sleep(time.Millisecond)
	}
	restored.rewound.Store(false)
	must(NewEpoch(t.Context(), Config{Client: client}, RestoreOptions{}))
	if after := must(s.Snapshot(t.Context())); after.Epoch() == before.Epoch() || !after.OnHold() {
		t.Error("it became ready again without the new epoch and its restore hold")
	}
}

func FuzzBackup(f *testing.F) {
	whole := must(os.ReadFile(fixture))
	f.Add(whole)
	f.Add([]byte("tenure backup 1\n\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		// The fuzzer cannot forge a checksum, so whatever else passes has escaped it.
		if _, err := VerifyBackup(bytes.NewReader(data)); (err == nil) != bytes.Equal(data, whole) {
			t.Errorf("got %v", err)
		}
	})
}
