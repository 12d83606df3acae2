// Package format reads and creates the key "meta", which has the version of the stored format and the
// epoch. It refuses a store that a newer release has written, or that is being restored.
package format

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/keys"
)

// Version is the newest stored format that this release reads, and the one it writes.
const Version = 1

// TooNewError means that a newer release wrote the store.
type TooNewError struct {
	Stored int32
}

func (e *TooNewError) Error() string {
	return fmt.Sprintf("the store has format version %d, which is newer than this program's %d; upgrade tenure to open it",
		e.Stored, Version)
}

// ErrMetaGone means that the store has been deleted from etcd.
var ErrMetaGone = errors.New("the store's format version has been deleted from etcd; restart the server to begin with an empty store")

// ErrRestoring means that a restore is under way, or was interrupted.
var ErrRestoring = errors.New("a restore into this store has not finished; let it, or run \"tenure restore\" again")

// EnsureMeta creates the store's Meta, or checks the one that is there.
func EnsureMeta(ctx context.Context, keyspace etcd.Keyspace) error {
	fresh, err := proto.Marshal(&storev1.Meta{Format: Version, Epoch: rand.Uint64()})
	if err != nil {
		return fmt.Errorf("encode the format version: %w", err)
	}
	meta := keyspace.Only(keys.Meta)
	var stored *etcdserverpb.RangeResponse
	err = etcd.Retry(ctx, func(ctx context.Context) (err error) {
		// Read first: a full etcd refuses any transaction with a put in it.
		stored, err = keyspace.Range(ctx, meta.Read())
		if err != nil || stored.Count > 0 {
			return err
		}
		create := backend.Do(backend.Put(meta.Key, fresh, 0))
		create.Compare = append(create.Compare, meta.WrittenAt(0))
		if _, err = keyspace.Txn(ctx, create); err != nil {
			return err
		}
		stored, err = keyspace.Range(ctx, meta.Read())
		return err
	})
	if err != nil {
		return fmt.Errorf("read the format version: %w", err)
	}
	for _, kv := range stored.Kvs {
		if _, err := DecodeMeta(kv.Value); err != nil {
			return fmt.Errorf("open %s: %w", meta.Key, err)
		}
	}
	return nil
}

// DecodeMeta returns an error unless this release can serve the store.
func DecodeMeta(value []byte) (*storev1.Meta, error) {
	meta := &storev1.Meta{}
	if err := proto.Unmarshal(value, meta); err != nil || meta.GetFormat() < 1 {
		return nil, fmt.Errorf("the value %.40q is not Tenure's; choose an etcd prefix that nothing else uses", value)
	}
	if meta.GetFormat() > Version {
		return nil, &TooNewError{Stored: meta.GetFormat()}
	}
	if meta.GetRestoring() {
		return nil, ErrRestoring
	}
	return meta, nil
}
