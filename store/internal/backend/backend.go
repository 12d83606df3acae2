// Package backend is all that the store asks of etcd. Nothing else in the store calls etcd.
//
// There are three backends: a cluster behind a connection, an etcd in this process, and the
// one in memory that tests use. One conformance suite checks that they all behave the same.
package backend

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Etcd makes each call once, and returns etcd's own errors. A call that fails
// without an answer may still take effect, at any later time.
type Etcd interface {
	// Range is a linearizable read. Its header has etcd's Raft term, or 0 if there can never be another leader.
	Range(ctx context.Context, request *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error)
	// Txn runs a transaction, all of whose writes share one revision.
	Txn(ctx context.Context, request *etcdserverpb.TxnRequest) (*etcdserverpb.TxnResponse, error)
	// Watch returns at once. Its first response says that etcd has created the watch, and the channel is
	// closed once it has failed or ctx has ended. Each signal on progress asks etcd how far it has come.
	Watch(ctx context.Context, request *etcdserverpb.WatchCreateRequest, progress <-chan struct{}) <-chan clientv3.WatchResponse

	// Grant starts a lease of whole seconds, and returns its ID. If id is 0, etcd chooses one.
	Grant(ctx context.Context, id int64, ttl time.Duration) (int64, error)
	// Renew gives a lease its whole TTL again.
	Renew(ctx context.Context, id int64) error
	// TimeToLive returns how long a lease has left, rounded down to seconds, or 0 if it has ended.
	TimeToLive(ctx context.Context, id int64) (time.Duration, error)
	// Revoke ends a lease, and deletes its keys.
	Revoke(ctx context.Context, id int64) error

	// Status says how full etcd is.
	Status(ctx context.Context) (*etcdserverpb.StatusResponse, error)
	// Compact returns once the history before a revision is gone.
	Compact(ctx context.Context, revision int64) error
	// Defragment shrinks etcd's file, and lets it take writes again if it was full. A cluster's is left to its operator.
	Defragment(ctx context.Context) error
}

// New returns the backend that a client reaches.
func New(client *clientv3.Client) (Etcd, error) {
	if conn := client.ActiveConnection(); conn != nil {
		return remote{viaClient{client, clientv3.RetryKVClient(client)}, conn}, nil
	}
	local, ok := client.KV.(interface{ Raw() etcdserverpb.KVClient })
	if !ok {
		return nil, errors.New("store: a client with no connection must come from the package store/embedded")
	}
	return inProcess{viaClient{client, local.Raw()}}, nil
}
