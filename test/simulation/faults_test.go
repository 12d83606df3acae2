//go:build simulation

package simulation

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/internal/workload"
)

// filler is the key of another user of the same etcd.
const filler = "/filler"

func (c *cluster) lanes() []workload.Lane {
	return []workload.Lane{c.etcdLane(), c.serverLane(), c.memberLane()}
}

func (c *cluster) etcdLane() workload.Lane {
	return workload.Lane{
		{Name: "stall etcd", Inject: func(_ context.Context, d workload.Draw) error {
			suffer(c.toEtcd().each((*route).hold), d.Length)
			return nil
		}},
		{Name: "lose etcd's quorum for longer than a lease", Inject: func(_ context.Context, d workload.Draw) error {
			suffer(c.toEtcd().each((*route).lose), workload.TTL+d.Length)
			return nil
		}},
		{Name: "part etcd's leader and one server from the rest", Inject: c.partLeader},
		{Name: "kill the etcd leader", Inject: c.killLeader},
		{Name: "freeze the etcd leader", Inject: c.freezeLeader},
		{Name: "compact under a watcher", Inject: c.compactUnderWatcher},
		{Name: "fill the store", Inject: c.fillStore},
	}
}

func (c *cluster) serverLane() workload.Lane {
	return workload.Lane{
		onOneOf(c.servers, "restart a server", (*replica).crash),
		{Name: "restart the servers in turn", Inject: func(_ context.Context, d workload.Draw) error {
			for _, r := range c.servers {
				r.crash(d.Length / serverCount)
			}
			return nil
		}},
		{Name: "end every key in the election", Inject: c.emptyElection},
		onOneOf(c.servers, "stall a server", func(r *replica, d time.Duration) {
			suffer(both(r.toEtcd.hold(), r.callers.each((*route).hold)), d)
		}),
		onOneOf(c.servers, "cut a server off from etcd", func(r *replica, d time.Duration) { suffer(r.toEtcd.lose(), 3*d) }),
		onOneOf(c.servers, "cut a server off from its callers", func(r *replica, d time.Duration) {
			suffer(r.callers.each((*route).lose), d)
		}),
		onOneOf(c.servers, "delay a server's calls", func(r *replica, d time.Duration) { suffer(r.toEtcd.slow(d/10), d) }),
		onOneOf(c.servers, "lose etcd's replies to a server", func(r *replica, d time.Duration) { suffer(r.toEtcd.back.lose(), d) }),
		// The longest of these outlast the time for which a server waits for a commit.
		onOneOf(c.servers, "commit a server's calls late", func(r *replica, d time.Duration) { suffer(r.toEtcd.out.hold(), 3*d) }),
	}
}

func (c *cluster) memberLane() workload.Lane {
	onRoutes := func(name string, harm func(*route, time.Duration) (undo func())) workload.Fault {
		return onOneOf(c.members, name, func(m *member, d time.Duration) {
			suffer(m.toServers.each(func(r *route) func() { return harm(r, d) }), d)
		})
	}
	return workload.Lane{
		onOneOf(c.members, "restart a member", (*member).crash),
		onRoutes("stall a member", func(r *route, _ time.Duration) func() { return r.hold() }),
		onRoutes("lose a member's calls", func(r *route, _ time.Duration) func() { return r.lose() }),
		onRoutes("delay a member's calls", func(r *route, d time.Duration) func() { return r.slow(d / 10) }),
		onRoutes("lose the replies to a member", func(r *route, _ time.Duration) func() { return r.back.lose() }),
		onRoutes("deliver a member's calls late", func(r *route, _ time.Duration) func() { return r.out.hold() }),
		// One member alone is often paused, and so has no work to stop. A lease does not run while etcd is away, hence the length.
		{Name: "cut two members off for longer than their leases", Inject: func(_ context.Context, d workload.Draw) error {
			half := len(c.members) / 2
			one, other := c.members[d.Victim%half], c.members[half+d.Victim%half]
			suffer(both(one.toServers.each((*route).lose), other.toServers.each((*route).lose)), 3*workload.TTL)
			return nil
		}},
	}
}

func onOneOf[Victim any](victims []Victim, name string, harm func(Victim, time.Duration)) workload.Fault {
	return workload.Fault{Name: name, Inject: func(_ context.Context, d workload.Draw) error {
		harm(victims[d.Victim%len(victims)], d.Length)
		return nil
	}}
}

// suffer lets a harm last for d.
func suffer(undo func(), d time.Duration) {
	time.Sleep(d)
	undo()
}

func (c *cluster) toEtcd() (all routes) {
	for _, r := range c.servers {
		all = append(all, &r.toEtcd)
	}
	return all
}

// elect has etcd answer nothing for the time that it takes to choose another leader.
func (c *cluster) elect(d workload.Draw) (wakeFormerLeader func()) {
	defer suffer(c.toEtcd().each((*route).hold), d.Length/4)
	return c.etcd.ReplaceLeader()
}

func (c *cluster) killLeader(_ context.Context, d workload.Draw) error {
	c.elect(d)
	return nil
}

func (c *cluster) freezeLeader(_ context.Context, d workload.Draw) error {
	suffer(c.elect(d), d.Length)
	return nil
}

// partLeader leaves one server with the former leader, which can commit nothing until the partition ends.
func (c *cluster) partLeader(_ context.Context, d workload.Draw) error {
	heal := c.servers[d.Victim%serverCount].toEtcd.out.hold()
	suffer(both(c.elect(d), heal), 2*d.Length)
	return nil
}

// emptyElection revokes the candidates' leases, so that replicas which are sound get fenced.
func (c *cluster) emptyElection(ctx context.Context, d workload.Draw) error {
	const dir = store.DefaultPrefix + "/e"
	reply, err := c.etcd.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(dir + "/"), RangeEnd: []byte(dir + "0")})
	for _, kv := range reply.GetKvs() {
		_ = c.etcd.Revoke(ctx, kv.Lease) // It may have just run out.
	}
	time.Sleep(d.Length)
	return err
}

// compactUnderWatcher discards changes that a watcher has yet to get, and breaks its stream.
func (c *cluster) compactUnderWatcher(ctx context.Context, d workload.Draw) error {
	defer c.watcher.each((*route).lose)()
	time.Sleep(d.Length)
	return c.compact(ctx)
}

func (c *cluster) compact(ctx context.Context) error {
	err := c.etcd.Compact(ctx, c.run.Revisions.Latest())
	if errors.Is(err, rpctypes.ErrCompacted) {
		return nil
	}
	return err
}

// fillStore writes until etcd refuses, and later does what an operator does about a full etcd.
func (c *cluster) fillStore(ctx context.Context, d workload.Draw) error {
	write := func(op *etcdserverpb.RequestOp) error {
		_, err := c.etcd.Txn(ctx, &etcdserverpb.TxnRequest{Success: []*etcdserverpb.RequestOp{op}})
		return err
	}
	put := &etcdserverpb.RequestOp_RequestPut{RequestPut: &etcdserverpb.PutRequest{Key: []byte(filler), Value: make([]byte, 1<<20)}}
	var err error
	for err == nil {
		err = write(&etcdserverpb.RequestOp{Request: put})
	}
	if !errors.Is(err, rpctypes.ErrNoSpace) {
		return err
	}
	time.Sleep(d.Length / 3)
	remove := &etcdserverpb.RequestOp_RequestDeleteRange{RequestDeleteRange: &etcdserverpb.DeleteRangeRequest{Key: []byte(filler)}}
	return errors.Join(write(&etcdserverpb.RequestOp{Request: remove}), c.compact(ctx), c.etcd.Defragment(ctx))
}
