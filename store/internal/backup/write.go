// Package backup writes the store to a file, fills an empty store from one, and begins new epochs.
//
// A restored store has forgotten the grants that came after its backup, and their holders may still be
// working. So a restore begins a new epoch: it ends every member, makes tokens rise above all earlier
// ones, and starts the restore hold, during which nothing is granted.
package backup

import (
	"context"
	"crypto/sha256"
	"io"
	"iter"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/keys"
	"github.com/tenure-cp/tenure/store/internal/tables"
)

// A backup is backupMagic, a BackupHeader, BackupItems in order of key, an empty item,
// and the SHA-256 of all that. Each message has its length before it, as a varint.
const (
	backupKind  = "tenure backup "
	backupMagic = backupKind + "1\n"
	// maxItemBytes is more than etcd can store, and keeps a damaged length from taking all memory.
	maxItemBytes = 4 << 20
)

// Source is the snapshot that a backup is made of.
type Source struct {
	Revision    int64
	Tables      *tables.Tables
	Objects     iter.Seq2[string, []byte] // the objects' keys in order, with their stored records
	ObjectCount int
}

// Write writes a backup. It calls etcd only before it writes the first byte.
func Write(ctx context.Context, keyspace etcd.Keyspace, at Source, out io.Writer, progress func(done, total int64)) error {
	items, err := storedItems(ctx, keyspace, at)
	if err != nil {
		return err
	}
	sum := sha256.New()
	w := io.MultiWriter(out, sum)
	write := func(m proto.Message) error {
		_, err := protodelim.MarshalTo(w, m)
		return err
	}
	if _, err := io.WriteString(w, backupMagic); err != nil {
		return err
	}
	if err := write(&storev1.BackupHeader{
		Format:            at.Tables.Meta.GetFormat(),
		Time:              time.Now().UnixMilli(),
		LastToken:         at.Tables.Token(at.Revision),
		LongestTtlSeconds: int64(at.Tables.LongestTTL() / time.Second),
	}); err != nil {
		return err
	}
	var done int64
	total := int64(at.Tables.Revisions.Len() + at.ObjectCount)
	for key, value := range items {
		done++
		progress(done, total)
		if keys.EndsWithEpoch(key) {
			continue
		}
		if err := write(&storev1.BackupItem{Key: key, Value: value}); err != nil {
			return err
		}
	}
	if err := write(&storev1.BackupItem{}); err != nil {
		return err
	}
	_, err = out.Write(sum.Sum(nil))
	return err
}

// storedItems returns every key and value of a snapshot, in order. The mirror has the objects'
// records as they are stored. It has decoded the few other keys, so those come from etcd.
func storedItems(ctx context.Context, keyspace etcd.Keyspace, at Source) (iter.Seq2[string, []byte], error) {
	ctx, cancel := context.WithTimeout(ctx, etcd.LargeCallTimeout)
	defer cancel()
	all := backend.Under(keyspace.Prefix)
	objects := backend.Under(keyspace.Path(keys.ObjectDir))
	before := backend.Span{Key: all.Key, End: objects.Key}.Read()
	after := backend.Span{Key: objects.End, End: all.End}.Read()
	before.Revision = at.Revision
	after.Revision = at.Revision
	resp, err := keyspace.Txn(ctx, backend.Do(backend.Get(before), backend.Get(after)))
	if err != nil {
		return nil, etcd.Classify(err)
	}
	return func(yield func(string, []byte) bool) {
		for _, kv := range resp.Responses[0].GetResponseRange().GetKvs() {
			if !yield(keyspace.KeyOf(kv), kv.Value) {
				return
			}
		}
		for key, value := range at.Objects {
			if !yield(key, value) {
				return
			}
		}
		for _, kv := range resp.Responses[1].GetResponseRange().GetKvs() {
			if !yield(keyspace.KeyOf(kv), kv.Value) {
				return
			}
		}
	}, nil
}
