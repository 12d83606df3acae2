//go:build simulation

package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/server"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/internal/check"
	"github.com/tenure-cp/tenure/test/internal/workload"
	"github.com/tenure-cp/tenure/test/memetcd"
)

const (
	serverCount = 2
	quotaBytes  = 24 << 20
	// slowdown spreads the workload over virtual time, so that there is about one fault to a thousand operations.
	slowdown = 30
	// maxDrift is how far a clock's rate can be from the servers'. The library allows for a tenth between its own and etcd's.
	maxDrift = 0.04
)

// cluster is all the parts of one run.
type cluster struct {
	t       *testing.T
	clock   clock
	random  *rand.Rand // for building it
	etcd    *memetcd.Etcd
	servers []*replica
	members []*member
	watcher routes
	run     check.Run
}

type replica struct {
	*process
	toEtcd   route
	callers  routes // of every client
	listener atomic.Pointer[listener]
}

type member struct {
	*process
	toServers routes
}

// routes are several routes that suffer together.
type routes []*route

func (all routes) each(harm func(*route) (undo func())) (undo func()) {
	var undos []func()
	for _, r := range all {
		undos = append(undos, harm(r))
	}
	return both(undos...)
}

func startCluster(t *testing.T, seed uint64) *cluster {
	t.Helper()
	c := &cluster{t: t, clock: clock{origin: time.Now()}, random: rand.New(rand.NewPCG(seed, 1))}
	c.etcd = memetcd.New(memetcd.Config{QuotaBytes: quotaBytes, ClockRate: c.clockRate(), Observe: c.noteRevision})
	for i := range serverCount {
		c.startServer(fmt.Sprint("server-", i))
	}
	operator, _ := c.connect(0)
	members, err := workload.CreateAgents(t.Context(), operator, seed)
	if err != nil {
		t.Fatal(err)
	}
	watcher, toServers := c.connect(c.random.IntN(serverCount))
	c.watcher, c.run.Watchers = toServers, []*check.Watcher{{Client: watcher}}
	for i, m := range members {
		m.Slowdown = slowdown
		c.startMember(m, i)
	}
	return c
}

func (c *cluster) clockRate() float64 { return 1 + maxDrift*(2*c.random.Float64()-1) }

func (c *cluster) noteRevision(writes []*mvccpb.KeyValue) {
	revision := writes[0].ModRevision
	if string(writes[0].Key) == filler {
		writes = []*mvccpb.KeyValue{{Key: writes[0].Key, ModRevision: revision}} // without its megabyte
	}
	c.run.Revisions.Sample(revision-1, c.clock.now())
	c.run.Revisions.Add(writes, c.clock.now())
}

// logger shows virtual time.
func (c *cluster) logger(name string) *slog.Logger {
	if !*logs {
		return nil
	}
	return slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("process", name)
}

func (c *cluster) startServer(name string) {
	r := &replica{}
	r.process = launch(c.t, name, func(alive, stop context.Context) error {
		s, err := server.New(server.Config{
			EtcdEndpoints: []string{"memory"}, Compaction: 3 * time.Second, HistoryRetention: 2 * time.Second, Logger: c.logger(name),
		})
		if err != nil {
			return err
		}
		port := newListener(alive, address(name))
		defer port.close()
		r.listener.Store(port)
		storage := store.Config{Backend: etcdClient{etcd: c.etcd, route: &r.toEtcd, process: alive}}
		return s.Simulate(stop, storage, port, newListener(alive, "unused"))
	})
	c.servers = append(c.servers, r)
}

// newRoutes returns a new caller's route to each server.
func (c *cluster) newRoutes() (toServers routes) {
	for _, r := range c.servers {
		to := &route{}
		toServers, r.callers = append(toServers, to), append(r.callers, to)
	}
	return toServers
}

// clientConfig starts at a different server for each caller, so that replicas race.
func (c *cluster) clientConfig(alive context.Context, toServers routes, first int) agentclient.Config {
	const scheme = "passthrough:///"
	var endpoints []string
	byName := map[string]int{}
	for i := range c.servers {
		index := (first + i) % len(c.servers)
		endpoints = append(endpoints, scheme+c.servers[index].name)
		byName[c.servers[index].name] = index
	}
	dial := func(ctx context.Context, name string) (net.Conn, error) {
		port := c.servers[byName[name]].listener.Load()
		if port == nil || alive.Err() != nil {
			return nil, syscall.ECONNREFUSED
		}
		return port.dial(ctx, alive, toServers[byName[name]])
	}
	return agentclient.Config{Endpoints: endpoints, DialOptions: []grpc.DialOption{grpc.WithContextDialer(dial)}}
}

// connect returns a client that is never killed.
func (c *cluster) connect(first int) (*agentclient.Client, routes) {
	toServers := c.newRoutes()
	client, err := agentclient.New(c.clientConfig(c.t.Context(), toServers, first))
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _ = client.Close() })
	return client, toServers
}

func (c *cluster) startMember(work workload.Member, first int) {
	m, rate := &member{toServers: c.newRoutes()}, c.clockRate()
	m.process = launch(c.t, work.Name, func(alive, stop context.Context) error {
		take, stopListening := c.run.Calls.Listen()
		defer stopListening()
		recorder := &check.Recorder{Now: c.clock.now, Tell: take}
		config := c.clientConfig(alive, m.toServers, first)
		config.Logger = c.logger(work.Name)
		client, err := workload.Connect(config, recorder)
		if err != nil {
			return err
		}
		defer client.Close()
		client.SimulateClockRate(rate)
		work.Seed += uint64(c.clock.now()) // so that a new run does not repeat the last one's choices
		return work.Run(stop, client, recorder)
	})
	c.members = append(c.members, m)
}
