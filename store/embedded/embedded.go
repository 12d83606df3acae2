// Package embedded runs an etcd member in this process, alone or as one node of a cluster.
//
// Alone it opens no port unless asked to, and in a cluster only the one for its peers. It syncs
// every write to disk before it acknowledges it, and leaves compacting to its user. Only one
// process at a time can use a data directory.
//
// Every cluster grows from one store. The other nodes join it as learners, each under a new ID,
// and vote only once they have its data. A node that has lost its data joins in the same way. So
// no node votes with less than it once acknowledged, and empty nodes never outvote a full one.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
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
	// Cluster names the other nodes. Nil means that there are none.
	Cluster *Cluster
	// Prefix is that of the store's keys. A node starts only if a majority of the nodes have the same.
	Prefix string
}

// Etcd is a running etcd.
type Etcd struct {
	member *member
	node   *node // nil for a lone etcd
	client *clientv3.Client
	lock   *fileutil.LockedFile
	closed sync.Once
}

// Start returns once etcd takes writes, which a node waits for its peers to allow.
// ctx bounds the start alone; [Etcd.Close] stops it.
func Start(ctx context.Context, cfg Config) (*Etcd, error) {
	cfg.Cluster = cmp.Or(cfg.Cluster, &Cluster{})
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	lock, err := lockDir(cfg.Dir)
	if err != nil {
		return nil, err
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	e := &Etcd{lock: lock}
	if len(cfg.Cluster.Peers) == 0 {
		e.member, err = startAlone(ctx, cfg)
	} else {
		e.node, e.member, err = startNode(ctx, cfg)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	e.client = v3client.New(e.member.etcd.Server)
	e.client.KV = localKV{e.client.KV, adapter.KvServerToKvClient(v3rpc.NewQuotaKVServer(e.member.etcd.Server))}
	e.client.Maintenance = localMaintenance{e.client.Maintenance, e}
	return e, nil
}

func startAlone(ctx context.Context, cfg Config) (*member, error) {
	if err := refuseNodeDir(cfg.Dir); err != nil {
		return nil, err
	}
	if err := initDir(ctx, cfg); err != nil {
		return nil, fmt.Errorf("set up data directory %s: %w", cfg.Dir, err)
	}
	running, err := launch(ctx, loneConfig(cfg), cfg.Logger)
	if err != nil {
		return nil, fmt.Errorf("start etcd in %s: %w", cfg.Dir, err)
	}
	return running, nil
}

// localKV lets the store reach etcd's KV service, as it does over a connection.
type localKV struct {
	clientv3.KV
	raw etcdserverpb.KVClient
}

func (kv localKV) Raw() etcdserverpb.KVClient { return kv.raw }

// localMaintenance mends the client's calls that can panic.
type localMaintenance struct {
	clientv3.Maintenance
	etcd *Etcd
}

// Defragment goes through the server. The client's own call tells a health service that only a listening etcd has.
func (m localMaintenance) Defragment(ctx context.Context, _ string) (*clientv3.DefragmentResponse, error) {
	server := m.etcd.member.etcd.Server
	if m.etcd.node == nil {
		return &clientv3.DefragmentResponse{}, server.Defragment()
	}
	return &clientv3.DefragmentResponse{}, m.etcd.node.defragmentInTurn(ctx, func() error {
		// A leader renews no lease while it defragments. If it cannot hand over, the others wait for it.
		_ = server.TryTransferLeadershipOnShutdown()
		return server.Defragment()
	})
}

// Status is not asked of a member that has been removed, and has yet to stop.
func (m localMaintenance) Status(ctx context.Context, endpoint string) (*clientv3.StatusResponse, error) {
	if server := m.etcd.member.etcd.Server; !server.IsMemberExist(server.MemberID()) {
		return nil, ErrReplaced
	}
	return m.Maintenance.Status(ctx, endpoint)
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

// Stopped is closed once etcd has stopped. It stops by itself if its cluster has replaced it.
func (e *Etcd) Stopped() <-chan struct{} { return e.member.etcd.Server.StopNotify() }

// Close stops etcd and frees the data directory. Further calls do nothing.
func (e *Etcd) Close() {
	e.closed.Do(func() {
		_ = e.client.Close() // with no connection, it can only report its own cancellation
		e.member.stop()
		if e.node != nil {
			e.node.closePort() // last, since a leader hands over as it stops
		}
		_ = e.lock.Close() // nothing was written to it
	})
}

func (c Config) validate() error {
	if c.Dir == "" {
		return errors.New("the embedded etcd needs a data directory")
	}
	if err := c.Cluster.Validate(); err != nil || c.Listen == "" {
		return err
	}
	if addr, err := netip.ParseAddrPort(c.Listen); err != nil || !addr.Addr().IsLoopback() {
		return fmt.Errorf("the embedded etcd has no authentication, so it cannot listen on %q; use a loopback address such as 127.0.0.1:0", c.Listen)
	}
	return nil
}
