// Package etcd is how the store's parts call their backend: below one prefix, within
// etcd's limits, with its errors sorted into a few kinds, and with retries where those are safe.
package etcd

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/keys"
)

// etcd's default limits on a transaction, with room for the encoding.
const (
	MaxTxnOps   = 128
	MaxTxnBytes = 1 << 20
)

// How long a call may take.
const (
	SmallCallTimeout = 4 * time.Second
	LargeCallTimeout = 30 * time.Second // for one that reads or writes many keys
)

// Keyspace is the part of etcd below one prefix.
type Keyspace struct {
	backend.Etcd
	Prefix string // ends in a slash
}

// Path returns etcd's name for one of the store's keys.
func (k Keyspace) Path(key string) string { return k.Prefix + key }

// KeyOf is the inverse of [Keyspace.Path].
func (k Keyspace) KeyOf(kv *mvccpb.KeyValue) string { return string(kv.Key[len(k.Prefix):]) }

// Only returns the span of one key.
func (k Keyspace) Only(key string) backend.Span { return backend.Span{Key: k.Path(key)} }

// Position is how far etcd has come.
type Position struct {
	Revision int64
	Term     uint64 // Raft's
}

// Position asks etcd by a linearizable read, until it answers or ctx ends.
func (k Keyspace) Position(ctx context.Context) (position Position, err error) {
	err = Retry(ctx, func(ctx context.Context) error {
		request := k.Only(keys.Meta).Read()
		request.CountOnly = true
		resp, err := k.Range(ctx, request)
		if err == nil {
			position = Position{Revision: resp.Header.Revision, Term: resp.Header.RaftTerm}
		}
		return err
	})
	return position, err
}
