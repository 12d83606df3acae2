//go:build linux

package fault

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/tenure-cp/tenure/test/internal/workload"
)

const (
	quotaBytes = 32 << 20
	prefix     = "/tenure/"
	filler     = "/filler/" // another user of the same etcd
)

// etcdRole is one member of the etcd cluster.
type etcdRole struct{ Name, Dir, Client, Peer, PeerHost, Cluster string }

func (r *etcdRole) run() error {
	config := embed.NewConfig()
	client, peer := []url.URL{{Scheme: "http", Host: r.Client}}, []url.URL{{Scheme: "http", Host: r.Peer}}
	config.Name, config.Dir, config.InitialCluster = r.Name, r.Dir, r.Cluster
	config.ListenClientUrls, config.AdvertiseClientUrls = client, client
	config.ListenPeerUrls, config.AdvertisePeerUrls = peer, []url.URL{{Scheme: "http", Host: r.PeerHost}}
	config.TickMs, config.ElectionMs = 50, 500
	config.QuotaBackendBytes, config.LogLevel = quotaBytes, "warn"
	config.UnsafeNoFsync = true // what a killed process has written outlives it
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	select {
	case err := <-etcd.Err():
		return err
	case <-etcd.Server.StopNotify():
		return errors.New("etcd has stopped")
	}
}

// etcdNode is an etcd member, and a client that reaches only it, through no proxy.
type etcdNode struct {
	*process
	index   int
	addr    string
	client  *clientv3.Client
	toPeers link // by the other member's index
}

// revision is linearizable, so it also shows that the member is part of a quorum.
func (n *etcdNode) revision(ctx context.Context) (int64, error) {
	reply, err := n.client.Get(ctx, "none")
	if err != nil {
		return 0, err
	}
	return reply.Header.Revision, nil
}

// leader waits until all members serve, so that losing one leaves a quorum.
func (c *cluster) leader(ctx context.Context) (leader *etcdNode, err error) {
	err = workload.Retry(ctx, func(ctx context.Context) error {
		leader = nil
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		for _, n := range c.etcd {
			if _, err := n.revision(ctx); err != nil {
				return err
			}
			status, err := n.client.Status(ctx, n.addr)
			if err != nil {
				return err
			}
			if status.Leader == status.Header.MemberId {
				leader = n
			}
		}
		if leader == nil {
			return errors.New("etcd has no leader")
		}
		return nil
	})
	return leader, err
}

// compact discards all history that the harness has read.
func (c *cluster) compact(ctx context.Context, n *etcdNode) error {
	if err := c.awaitRevisions(ctx, n); err != nil {
		return err
	}
	_, err := n.client.Compact(ctx, c.run.Revisions.Latest(), clientv3.WithCompactPhysical())
	if errors.Is(err, rpctypes.ErrCompacted) {
		return nil
	}
	return err
}

// keepCompacting stands in for the servers' own compaction, which would not wait for the harness.
func (c *cluster) keepCompacting(ctx context.Context) {
	const interval = 3 * time.Second
	for i := 0; ; i++ {
		through := c.run.Revisions.Latest()
		if !workload.Sleep(ctx, interval) {
			return
		}
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		_, _ = c.etcd[i%len(c.etcd)].client.Compact(attempt, through) // the next round makes up for a failure
		cancel()
	}
}

// fill writes outside the prefix until etcd refuses.
func (n *etcdNode) fill(ctx context.Context) error {
	value := strings.Repeat("x", 1<<20)
	return workload.Retry(ctx, func(ctx context.Context) error {
		for {
			if _, err := n.client.Put(ctx, fmt.Sprint(filler, now()), value); errors.Is(err, rpctypes.ErrNoSpace) {
				return nil
			} else if err != nil {
				return err
			}
		}
	})
}

// free does what an operator does about a full etcd.
func (c *cluster) free(ctx context.Context) error {
	if _, err := c.etcd[0].client.Delete(ctx, filler, clientv3.WithPrefix()); err != nil {
		return err
	}
	for _, n := range c.etcd {
		if err := c.compact(ctx, n); err != nil {
			return err
		}
		if _, err := n.client.Defragment(ctx, n.addr); err != nil {
			return err
		}
	}
	if _, err := c.etcd[0].client.AlarmDisarm(ctx, &clientv3.AlarmMember{}); err != nil {
		return err
	}
	for _, n := range c.etcd { // each member judges its own file
		if _, err := n.client.Put(ctx, filler, ""); err != nil {
			return err
		}
	}
	return nil
}
