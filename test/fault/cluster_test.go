//go:build linux

package fault

import (
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/test/internal/check"
	"github.com/tenure-cp/tenure/test/internal/workload"
)

// cluster is all the processes of one run.
type cluster struct {
	t        *testing.T
	dir      string
	etcd     []*etcdNode
	servers  []*node
	members  []*node
	watchers []link
	run      check.Run
}

// node is a server or a member, with the proxies through which it makes its calls.
type node struct {
	*process
	addr   string              // where a server takes gRPC
	client *agentclient.Client // which reaches a server through no proxy
	uplink link
}

// link is all the proxies of one caller.
type link []*servertest.Proxy

func (l link) each(do func(*servertest.Proxy)) {
	for _, proxy := range l {
		do(proxy)
	}
}

func (l link) addrs() (addrs []string) {
	l.each(func(p *servertest.Proxy) { addrs = append(addrs, p.Addr()) })
	return addrs
}

func startCluster(t *testing.T, p plan) *cluster {
	t.Helper()
	c := &cluster{t: t, dir: t.ArtifactDir()}
	addrs := freeAddrs(t, 10)
	c.startEtcd(p.actor, addrs[:3], addrs[3:6])
	c.startServer(p.server, addrs[6], addrs[7])
	c.startServer(p.server, addrs[8], addrs[9])
	members, err := workload.CreateAgents(t.Context(), c.servers[0].client, p.seed)
	must(t, err)
	for i := range c.servers {
		uplink := c.linkToServers(i)
		c.watchers = append(c.watchers, uplink)
		c.run.Watchers = append(c.run.Watchers, &check.Watcher{Client: c.dial(uplink.addrs()...)})
	}
	for i, m := range members {
		uplink := c.linkToServers(i)
		r := &memberRole{Member: m, Endpoints: uplink.addrs()}
		member := &process{args: []string{p.actor}, env: role{Member: r}.environment(), listen: c.readEntries}
		c.members = append(c.members, &node{process: c.launch(m.Name, member), uplink: uplink})
	}
	return c
}

// freeAddrs picks ports on a loopback address of the run's own, where no other test takes
// the port of a process that is down.
func freeAddrs(t *testing.T, n int) (addrs []string) {
	t.Helper()
	host := fmt.Sprintf("127.%d.%d.1:0", 1+rand.N(250), rand.N(250))
	for range n {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", host)
		must(t, err)
		defer func() { _ = listener.Close() }()
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs
}

func (c *cluster) launch(name string, p *process) *process {
	p.t, p.log = c.t, filepath.Join(c.dir, name+".log")
	must(c.t, p.start())
	c.t.Cleanup(p.kill)
	return p
}

func (c *cluster) startEtcd(program string, clients, peers []string) {
	var initial []string
	for i := range peers {
		initial = append(initial, etcdName(i)+"=http://"+peerHost(i))
	}
	// gRPC's own backoff would outlast most faults.
	redial := grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1, MaxDelay: 50 * time.Millisecond}, MinConnectTimeout: 5 * time.Second,
	})
	for i, addr := range clients {
		r := &etcdRole{Name: etcdName(i), Dir: c.t.TempDir(), Client: addr, Peer: peers[i], PeerHost: peerHost(i), Cluster: strings.Join(initial, ",")}
		toPeers, setting := startPeerRouter(c.t, peers)
		p := c.launch(r.Name, &process{args: []string{program}, env: append(role{Etcd: r}.environment(), setting)})
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{redial}})
		must(c.t, err)
		c.t.Cleanup(func() { _ = client.Close() })
		c.etcd = append(c.etcd, &etcdNode{process: p, index: i, addr: addr, client: client, toPeers: toPeers})
	}
	_, err := c.leader(c.t.Context())
	must(c.t, err)
}

func (c *cluster) startServer(program, grpcAddr, httpAddr string) {
	var uplink link
	for _, n := range c.etcd {
		uplink = append(uplink, servertest.NewProxy(c.t, n.addr))
	}
	p := c.launch(fmt.Sprint("server-", len(c.servers)), &process{env: []string{}, args: []string{
		program, "serve", "--grpc-listen", grpcAddr, "--http-listen", httpAddr,
		"--etcd-endpoints", strings.Join(uplink.addrs(), ","), "--no-compaction", "--history-retention=2s",
	}})
	c.servers = append(c.servers, &node{process: p, addr: grpcAddr, client: c.dial(grpcAddr), uplink: uplink})
}

// linkToServers starts at a different server for each caller, so that replicas race.
func (c *cluster) linkToServers(first int) (l link) {
	for i := range c.servers {
		l = append(l, servertest.NewProxy(c.t, c.servers[(first+i)%len(c.servers)].addr))
	}
	return l
}

func (c *cluster) dial(endpoints ...string) *agentclient.Client {
	client, err := agentclient.New(agentclient.Config{Endpoints: endpoints})
	must(c.t, err)
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}
