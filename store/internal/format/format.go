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

const (
	// Version is the newest stored format that this release reads, and the one in which a new store starts.
	Version = 2
	// Oldest is the format in which each member has an etcd lease.
	Oldest = 1
)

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

// EnsureMeta creates the store's Meta in a format, or checks the one that is there.
func EnsureMeta(ctx context.Context, keyspace etcd.Keyspace, version int32) error {
	fresh, err := proto.Marshal(&storev1.Meta{Format: version, Epoch: rand.Uint64()})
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

// Raise takes the store to [Version], and keeps its epoch and the base of its tokens. It does nothing to one that is there already.
//
// Every decision is guarded on the Meta, and every heartbeat is answered from a fresh snapshot. So a replica that
// knows only an older format can do neither from this write on, even if it is cut off and has yet to see it.
func Raise(ctx context.Context, keyspace etcd.Keyspace) error {
	key := keyspace.Only(keys.Meta)
	ctx, cancel := context.WithTimeout(ctx, etcd.SmallCallTimeout)
	defer cancel()
	stored, err := keyspace.Range(ctx, key.Read())
	if err != nil {
		return etcd.Classify(err)
	}
	if stored.Count == 0 {
		return ErrMetaGone
	}
	meta, err := DecodeMeta(stored.Kvs[0].Value)
	if err != nil || meta.Format == Version {
		return err
	}
	meta.Format = Version
	value, err := proto.Marshal(meta)
	if err != nil {
		return fmt.Errorf("encode the format version: %w", err)
	}
	raise := backend.Do(backend.Put(key.Key, value, 0))
	raise.Compare = append(raise.Compare, key.WrittenAt(stored.Kvs[0].ModRevision))
	_, err = keyspace.Txn(ctx, raise) // If the guard fails, somebody else has written the Meta in this format.
	return etcd.Classify(err)
}

// DecodeMeta returns an error unless this release can serve the store.
func DecodeMeta(value []byte) (*storev1.Meta, error) {
	meta := &storev1.Meta{}
	if err := proto.Unmarshal(value, meta); err != nil || meta.GetFormat() < Oldest {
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
