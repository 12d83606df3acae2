//go:build linux

package fault

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/test/internal/workload"
)

func (c *cluster) etcdLane() workload.Lane {
	return workload.Lane{
		{Name: "kill the etcd leader", Inject: c.crashLeader},
		{Name: "freeze the etcd leader", Inject: c.freezeLeader},
		{Name: "cut the etcd leader off from its peers", Inject: c.isolateLeader},
		{Name: "cut the etcd leader off from one peer", Inject: c.cutLeaderFromOnePeer},
		{Name: "cut all etcd members apart for longer than a lease", Inject: c.cutAllApart},
		{Name: "kill two etcd members for longer than a lease", Inject: c.crashQuorum},
		{Name: "compact under a watcher", Inject: c.compactUnderWatcher},
		{Name: "fill the store", Inject: c.fillStore},
	}
}

func (c *cluster) isolateMember() workload.Fault {
	return onOneOf(c.members, "cut a member off for longer than its lease", func(n *node, _ time.Duration) error {
		return n.uplink.suffer((*servertest.Proxy).Drop, workload.TTL*3/2)
	})
}

// restartServers stops each server as soon as the one before it answers again, as a rolling update does.
func (c *cluster) restartServers() workload.Fault {
	return workload.Fault{Name: "restart the servers in turn", Inject: func(ctx context.Context, _ workload.Draw) error {
		for _, s := range c.servers {
			// One that is still starting has no handler for the signal yet.
			if err := s.awaitAnswer(ctx); err != nil {
				return err
			}
			s.stop(syscall.SIGTERM)
			if !s.cmd.ProcessState.Success() {
				return fmt.Errorf("%s ended with %s", s.log, s.cmd.ProcessState)
			}
			if err := errors.Join(s.start(), s.awaitAnswer(ctx)); err != nil {
				return err
			}
		}
		return nil
	}}
}

func (n *node) awaitAnswer(ctx context.Context) error {
	return workload.Retry(ctx, func(ctx context.Context) error {
		_, err := n.client.Status(ctx)
		return err
	})
}

func nodeLane(noun string, nodes []*node) workload.Lane {
	return workload.Lane{
		onOneOf(nodes, "kill a "+noun, (*node).crash),
		onOneOf(nodes, "freeze a "+noun, (*node).freeze),
		onOneOf(nodes, "drop a "+noun+"'s traffic", (*node).dropTraffic),
		onOneOf(nodes, "delay a "+noun+"'s traffic", (*node).delayTraffic),
		onOneOf(nodes, "lose replies to a "+noun, (*node).loseReplies),
	}
}

func onOneOf(nodes []*node, name string, harm func(*node, time.Duration) error) workload.Fault {
	return workload.Fault{Name: name, Inject: func(_ context.Context, d workload.Draw) error {
		return harm(nodes[d.Victim%len(nodes)], d.Length)
	}}
}

func (n *node) dropTraffic(d time.Duration) error {
	return n.uplink.suffer((*servertest.Proxy).Drop, d)
}

func (n *node) delayTraffic(d time.Duration) error {
	return n.uplink.suffer(func(p *servertest.Proxy) { p.Delay(d / 10) }, d)
}

func (n *node) loseReplies(d time.Duration) error {
	n.uplink.each((*servertest.Proxy).DropReplies)
	time.Sleep(d / 2)
	n.uplink.each((*servertest.Proxy).Cut)
	n.uplink.each((*servertest.Proxy).Heal)
	return nil
}

func (l link) suffer(harm func(*servertest.Proxy), d time.Duration) error {
	l.each(harm)
	time.Sleep(d)
	l.each((*servertest.Proxy).Heal)
	return nil
}

func (c *cluster) crashLeader(ctx context.Context, d workload.Draw) error {
	leader, err := c.leader(ctx)
	if err != nil {
		return err
	}
	return leader.crash(d.Length)
}

func (c *cluster) crashQuorum(ctx context.Context, d workload.Draw) error {
	if _, err := c.leader(ctx); err != nil {
		return err
	}
	first, second := c.etcd[d.Victim%len(c.etcd)], c.etcd[(d.Victim%len(c.etcd)+1)%len(c.etcd)]
	first.kill()
	return errors.Join(second.crash(workload.TTL+d.Length), first.start())
}

// freezeLeader wakes the leader only once its own timers say that every lease has run out.
func (c *cluster) freezeLeader(ctx context.Context, d workload.Draw) error {
	leader, err := c.leader(ctx)
	if err != nil {
		return err
	}
	return leader.freeze(workload.TTL + d.Length)
}

// compactUnderWatcher discards changes that a watcher has yet to get, and breaks its stream.
func (c *cluster) compactUnderWatcher(ctx context.Context, d workload.Draw) error {
	uplink := c.watchers[d.Victim%len(c.watchers)]
	uplink.each((*servertest.Proxy).Drop)
	defer uplink.each((*servertest.Proxy).Heal)
	defer uplink.each((*servertest.Proxy).Cut)
	time.Sleep(d.Length)
	return workload.Retry(ctx, func(ctx context.Context) error { return c.compact(ctx, c.etcd[0]) })
}

func (c *cluster) fillStore(ctx context.Context, d workload.Draw) error {
	leader, err := c.leader(ctx)
	if err != nil {
		return err
	}
	if err := leader.fill(ctx); err != nil {
		return err
	}
	time.Sleep(d.Length / 3)
	return workload.Retry(ctx, c.free)
}
