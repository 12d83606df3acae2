package embedded

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"golang.org/x/sync/semaphore"
)

const (
	retryPause  = 200 * time.Millisecond
	logInterval = time.Second // before each line that says what a start is waiting for
)

// node is this process's part in a cluster.
type node struct {
	cfg   Config
	self  peer
	peers []peer // all the nodes, in the order of their names

	failedJoins int // only the start uses it

	port      *http.Server
	serving   sync.WaitGroup
	client    *http.Client
	admitting *semaphore.Weighted // Raft drops a change of members while another is under way

	mu          sync.Mutex
	state       nodeState
	server      *etcdserver.EtcdServer // nil until etcd runs
	etcdHandler http.Handler           // likewise
}

// startNode returns once the node votes, in a cluster that has a majority of its nodes.
func startNode(ctx context.Context, cfg Config) (*node, *member, error) {
	self, peers, err := cfg.Cluster.parse()
	if err != nil {
		return nil, nil, err
	}
	n := &node{cfg: cfg, self: self, peers: peers, admitting: semaphore.NewWeighted(1)}
	holds, err := inspectDir(cfg.Dir, n.file())
	if err != nil {
		return nil, nil, err
	}
	n.state = nodeState{Node: self.Name, Peers: peers, Prefix: strings.TrimRight(cfg.Prefix, "/"), Holds: holds}
	if err := n.openPort(); err != nil {
		return nil, nil, err
	}
	m, err := n.start(ctx)
	if err != nil {
		n.closePort()
		return nil, nil, err
	}
	cfg.Logger.Info("this node votes in its cluster", "node", self.Name, "etcd_member", m.etcd.Server.MemberID().String())
	return n, m, nil
}

func (n *node) start(ctx context.Context) (m *member, err error) {
	if n.describe().Holds == holdsMember {
		m, err = n.startEtcd(n.etcdConfig())
	} else {
		m, err = n.enterCluster(ctx)
	}
	if err != nil {
		return nil, err
	}
	if err := n.awaitVote(ctx, m.etcd.Server); err != nil {
		m.abort()
		return nil, err
	}
	return m, nil
}

// startEtcd hands etcd its part of the peer port.
func (n *node) startEtcd(cfg *embed.Config) (*member, error) {
	m, err := startMember(cfg, n.cfg.Logger)
	if err != nil {
		return nil, fmt.Errorf("start etcd in %s: %w", n.cfg.Dir, err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.server = m.etcd.Server
	n.etcdHandler = etcdhttp.NewPeerHandler(m.etcd.GetLogger(), n.server)
	return m, nil
}

func (n *node) etcdConfig() *embed.Config {
	cfg := baseConfig(n.cfg)
	cfg.Name = n.self.Name
	cfg.AdvertisePeerUrls = n.urlsOf(n.self)
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
	cfg.ClusterState = embed.ClusterStateFlagExisting
	cfg.PeerTLSInfo = n.cfg.Cluster.tlsInfo()
	cfg.MaxLearners = len(n.peers) // so that one which died while it joined blocks no other
	// etcd's check makes each change wait 5 s. It guards against losing the quorum, which is no risk
	// here: a member goes only once its node has no data, and gets a vote only once it has caught up.
	cfg.StrictReconfigCheck = false
	return cfg
}

func (n *node) urlsOf(p peer) types.URLs { return []url.URL{*n.cfg.Cluster.urlOf(p.Address)} }

func (n *node) file() nodeFile { return nodeFile{Self: n.self, Nodes: namesOf(n.peers)} }

// waitError says what a start lacks, when trying again may mend that.
type waitError struct{ error }

func waitFor(format string, args ...any) error { return waitError{fmt.Errorf(format, args...)} }

// retryWhileWaiting repeats a step for as long as it returns a [waitError], and logs each new reason.
func (n *node) retryWhileWaiting(ctx context.Context, step func() error) error {
	reason, loggedAt := "", time.Now()
	for {
		err := step()
		if !errors.As(err, new(waitError)) {
			return err
		}
		if !sleep(ctx, retryPause) {
			return ctx.Err()
		}
		if err.Error() != reason && time.Since(loggedAt) >= logInterval {
			reason, loggedAt = err.Error(), time.Now()
			n.cfg.Logger.Info("waiting for the cluster", "node", n.self.Name, "reason", reason)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
