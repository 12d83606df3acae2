// Package embedded runs a single etcd member in this process.
//
// It opens no port unless asked to, syncs every write to disk before it
// acknowledges it, and leaves compacting to its user. Only one process at a time can
// use a data directory.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy/adapter"
)

// Config says where and how to run etcd.
type Config struct {
	// Dir holds the data. It is created if need be.
	Dir string
	// Logger gets etcd's errors, and its warnings at debug level. Nil discards them.
	Logger *slog.Logger
	// Listen is a loopback address, such as "127.0.0.1:0", on which to serve
	// etcd's own API to tests and benchmarks. Empty opens no port.
	Listen string
	// QuotaBytes is how large the database may grow. Zero means 8 GiB.
	QuotaBytes int64
	// UnsafeNoSync acknowledges writes before they are on disk. It is for data that may be lost.
	UnsafeNoSync bool
}

// Etcd is a running etcd.
type Etcd struct {
	member *member
	client *clientv3.Client
	lock   *fileutil.LockedFile
	closed sync.Once
}

// Start returns once etcd takes writes. ctx bounds the start alone; [Etcd.Close] stops it.
func Start(ctx context.Context, cfg Config) (*Etcd, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	lock, err := lockDir(cfg.Dir)
	if err != nil {
		return nil, err
	}
	if err := initDir(ctx, cfg); err != nil {
		return nil, errors.Join(fmt.Errorf("set up data directory %s: %w", cfg.Dir, err), lock.Close())
	}
	running, err := launch(ctx, cfg)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start etcd in %s: %w", cfg.Dir, err), lock.Close())
	}
	client := v3client.New(running.etcd.Server)
	client.KV = localKV{client.KV, adapter.KvServerToKvClient(v3rpc.NewQuotaKVServer(running.etcd.Server))}
	client.Maintenance = localMaintenance{client.Maintenance, running.etcd.Server}
	return &Etcd{member: running, client: client, lock: lock}, nil
}

// localKV lets the store reach etcd's KV service, as it does over a connection.
type localKV struct {
	clientv3.KV
	raw etcdserverpb.KVClient
}

func (kv localKV) Raw() etcdserverpb.KVClient { return kv.raw }

// localMaintenance defragments through the server. The client's own call panics,
// because it tells a health service that only a listening etcd has.
type localMaintenance struct {
	clientv3.Maintenance
	server *etcdserver.EtcdServer
}

func (m localMaintenance) Defragment(context.Context, string) (*clientv3.DefragmentResponse, error) {
	if err := m.server.Defragment(); err != nil {
		return nil, err
	}
	return &clientv3.DefragmentResponse{}, nil
}

// Client returns a client that calls etcd directly, with no connection. [Etcd.Close] closes it.
func (e *Etcd) Client() *clientv3.Client { return e.client }

// Endpoint returns the address that [Config.Listen] was bound to, or "" if there is none.
func (e *Etcd) Endpoint() string {
	if len(e.member.etcd.Clients) == 0 {
		return ""
	}
	return e.member.etcd.Clients[0].Addr().String()
}

// Close stops etcd and frees the data directory. Further calls do nothing.
func (e *Etcd) Close() {
	e.closed.Do(func() {
		_ = e.client.Close() // with no connection, it can only report its own cancellation
		e.member.stop()
		_ = e.lock.Close() // nothing was written to it
	})
}

func (c Config) validate() error {
	if c.Dir == "" {
		return errors.New("the embedded etcd needs a data directory")
	}
	if c.Listen == "" {
		return nil
	}
	if addr, err := netip.ParseAddrPort(c.Listen); err != nil || !addr.Addr().IsLoopback() {
		return fmt.Errorf("the embedded etcd has no authentication, so it cannot listen on %q; use a loopback address such as 127.0.0.1:0", c.Listen)
	}
	return nil
}
