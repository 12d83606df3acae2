package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/backend"
)

// formatVersion is the newest stored format that this release reads, and the one it writes.
const formatVersion = 1

// formatError means that a newer release wrote the store.
type formatError struct {
	stored int32
}

func (e *formatError) Error() string {
	return fmt.Sprintf("the store has format version %d, which is newer than this program's %d; upgrade tenure to open it",
		e.stored, formatVersion)
}

var errRestoring = errors.New("a restore into this store has not finished; let it, or run \"tenure restore\" again")

// ensureMeta creates the store's Meta, or checks the one that is there.
func ensureMeta(ctx context.Context, etcd keyspace) error {
	fresh, err := proto.Marshal(&storev1.Meta{Format: formatVersion, Epoch: rand.Uint64()})
	if err != nil {
		return fmt.Errorf("encode the format version: %w", err)
	}
	meta := etcd.only(metaKey)
	var stored *etcdserverpb.RangeResponse
	err = retry(ctx, func(ctx context.Context) (err error) {
		// Read first: a full etcd refuses any transaction with a put in it.
		if stored, err = etcd.Range(ctx, meta.Read()); err != nil || stored.Count > 0 {
			return err
		}
		create := backend.Do(backend.Put(meta.Key, fresh, 0))
		create.Compare = append(create.Compare, meta.WrittenAt(0))
		if _, err = etcd.Txn(ctx, create); err != nil {
			return err
		}
		stored, err = etcd.Range(ctx, meta.Read())
		return err
	})
	if err != nil {
		return fmt.Errorf("read the format version: %w", err)
	}
	for _, kv := range stored.Kvs {
		if _, err := decodeMeta(kv.Value); err != nil {
			return fmt.Errorf("open %s: %w", meta.Key, err)
		}
	}
	return nil
}

func decodeMeta(value []byte) (*storev1.Meta, error) {
	meta := &storev1.Meta{}
	if err := proto.Unmarshal(value, meta); err != nil || meta.GetFormat() < 1 {
		return nil, fmt.Errorf("the value %.40q is not Tenure's; choose an etcd prefix that nothing else uses", value)
	}
	if meta.GetFormat() > formatVersion {
		return nil, &formatError{stored: meta.GetFormat()}
	}
	if meta.GetRestoring() {
		return nil, errRestoring
	}
	return meta, nil
}
