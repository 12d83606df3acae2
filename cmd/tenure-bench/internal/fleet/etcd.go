package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// EtcdMemberCommand is the subcommand with which the benchmark runs itself as a member of an etcd cluster.
const EtcdMemberCommand = "etcd-member"

// ServeEtcdMember runs etcd from a file of its own settings, until standard input ends.
func ServeEtcdMember(configFile string) error {
	config, err := embed.ConfigFromFile(configFile)
	if err != nil {
		return err
	}
	if _, err := embed.StartEtcd(config); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// etcdMember is a process that holds one member of etcd.
type etcdMember struct {
	*rig.Process
	// leads reports whether the member is the leader. It fails unless the member is part of a quorum.
	leads func(context.Context) (bool, error)
}

// The timing and fsync are etcd's defaults.
const etcdConfig = `
name: %s
data-dir: %q
listen-client-urls: http://%[3]s
advertise-client-urls: http://%[3]s
listen-peer-urls: http://%[4]s
initial-advertise-peer-urls: http://%[4]s
initial-cluster: %s
log-level: warn
`

// startEtcd starts a member for each pair of addresses.
func (c *cluster) startEtcd(ctx context.Context, clients, peers []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var initial []string
	for i, peer := range peers {
		initial = append(initial, fmt.Sprintf("etcd-%d=http://%s", i, peer))
	}
	for i, addr := range clients {
		name := fmt.Sprint("etcd-", i)
		file := filepath.Join(c.dir, name+".yaml")
		config := fmt.Appendf(nil, etcdConfig, name, filepath.Join(c.dir, name), addr, peers[i], strings.Join(initial, ","))
		if err := os.WriteFile(file, config, 0o600); err != nil {
			return err
		}
		process, err := c.launch(ctx, name, self, EtcdMemberCommand, file)
		if err != nil {
			return err
		}
		client, err := dialEtcd(addr)
		if err != nil {
			return err
		}
		c.closers = append(c.closers, client)
		c.etcd = append(c.etcd, &etcdMember{Process: process, leads: func(ctx context.Context) (bool, error) {
			if _, err := client.Get(ctx, "-"); err != nil {
				return false, err
			}
			status, err := client.Status(ctx, addr)
			return err == nil && status.Leader == status.Header.MemberId, err
		}})
	}
	_, err = leaderOf(ctx, c.etcd)
	return err
}

// dialEtcd returns a client that sees a member return at once. gRPC's own backoff would take many seconds.
func dialEtcd(addr string) (*clientv3.Client, error) {
	const redial = 100 * time.Millisecond
	return clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: redial, Multiplier: 1, MaxDelay: redial}, MinConnectTimeout: 5 * time.Second}),
	}})
}

// leaderOf waits until all of the members are part of a quorum, and returns the one that leads.
func leaderOf(ctx context.Context, members []*etcdMember) (leader *etcdMember, err error) {
	err = retry(ctx, "etcd has a leader", func(ctx context.Context) error {
		leader = nil
		for _, m := range members {
			leads, err := m.leads(ctx)
			if err != nil {
				return err
			}
			if leads {
				leader = m
			}
		}
		if leader == nil {
			return errors.New("no member leads")
		}
		return nil
	})
	return leader, err
}
