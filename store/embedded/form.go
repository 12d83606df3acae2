package embedded

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

// enterCluster starts etcd on a node that is no member yet, as the seed of a cluster or as a learner in one.
func (n *node) enterCluster(ctx context.Context) (m *member, err error) {
	err = n.retryWhileWaiting(ctx, func() error {
		leader, err := chooseEntry(n.describe(), n.askOthers(ctx))
		switch {
		case err != nil:
		case leader == nil:
			m, err = n.seed(ctx)
		default:
			m, err = n.join(ctx, *leader)
		}
		return err
	})
	return m, err
}

// chooseEntry returns the leader of the cluster to join, or nil if this node is to seed one.
func chooseEntry(self nodeState, others []answer) (*peer, error) {
	holders := func(holds contents) []answer {
		return slices.DeleteFunc(slices.Clone(others), func(a answer) bool { return a.state.Holds != holds })
	}
	members, lone := holders(holdsMember), holders(holdsLoneStore)
	switch {
	case self.Holds == holdsLoneStore && len(members) > 0:
		return nil, fmt.Errorf("this node has a store of its own, but node %q belongs to a cluster already; empty this data directory to join that cluster, or those of all the others to start from this store",
			members[0].peer.Name)
	case self.Holds == holdsLoneStore && len(lone) > 0:
		return nil, fmt.Errorf("this node and node %q each have a store of their own, and a cluster starts from only one; empty the data directory whose store you do not want",
			lone[0].peer.Name)
	case len(members) > 0:
		return chooseLeader(members)
	}
	// A node that is silent may have the only copy of the store.
	for _, other := range others {
		if other.err != nil {
			return nil, waitFor("a cluster forms only once every node has answered: %w", other.err)
		}
		if !slices.Equal(other.state.Peers, self.Peers) {
			return nil, waitFor("node %q has other --peers than this one; give every node the same", other.peer.Name)
		}
	}
	switch {
	case len(lone) > 0:
		return nil, waitFor("node %q has a store, and has yet to start the cluster from it", lone[0].peer.Name)
	case self.Holds == holdsNothing && self.Node != self.Peers[0].Name:
		return nil, waitFor("node %q has yet to start the cluster", self.Peers[0].Name)
	}
	return nil, nil
}

func chooseLeader(members []answer) (leader *peer, err error) {
	var clusterID types.ID
	for _, m := range members {
		if m.state.ClusterID == 0 {
			continue // its etcd is starting
		}
		if clusterID != 0 && m.state.ClusterID != clusterID {
			return nil, waitFor("the other nodes belong to different clusters; empty the data directories of the one that you do not want")
		}
		clusterID = m.state.ClusterID
		if m.state.Leads {
			leader = &m.peer
		}
	}
	if leader == nil {
		return nil, waitFor("this node is empty, and the others have no quorum; if that lasts, bring back a majority with their data, or restore a backup")
	}
	return leader, nil
}

// seed makes this node's store, or a new one, the first member of a cluster.
func (n *node) seed(ctx context.Context) (*member, error) {
	n.cfg.Logger.Info("starting a cluster from this node", "node", n.self.Name, "has_store", n.describe().Holds == holdsLoneStore)
	err := initDir(ctx, n.cfg)
	if err == nil {
		err = n.advertiseAddress(ctx)
	}
	if err == nil {
		err = n.recordMembership()
	}
	if err != nil {
		return nil, fmt.Errorf("start a cluster from %s: %w", n.cfg.Dir, err)
	}
	return n.startEtcd(n.etcdConfig())
}

// advertiseAddress gives a lone store's member this node's address. The store can still be used alone.
func (n *node) advertiseAddress(ctx context.Context) error {
	cfg := loneConfig(n.cfg)
	// The log begins with a placeholder for the address, which a learner that replayed it would
	// dial. After a snapshot and a restart, learners are sent the present state instead.
	cfg.SnapshotCount = 1
	lone, err := launch(ctx, cfg, n.cfg.Logger)
	if err != nil {
		return err
	}
	defer lone.stop()
	address := membership.RaftAttributes{PeerURLs: n.urlsOf(n.self).StringSlice()}
	// A new leader drops a change of members in silence until it has applied its whole log, and etcd would wait for it for ever.
	return repeatUntilAnswered(ctx, func(ctx context.Context) error {
		_, err := lone.etcd.Server.UpdateMember(ctx, membership.Member{ID: lone.etcd.Server.MemberID(), RaftAttributes: address})
		return err
	})
}

// repeatUntilAnswered gives a call a second, and twice as long each time that it runs out.
func repeatUntilAnswered(ctx context.Context, call func(context.Context) error) error {
	for patience := time.Second; ; patience *= 2 {
		trying, cancel := context.WithTimeout(ctx, patience)
		err := call(trying)
		timedOut := trying.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil || !timedOut {
			return err
		}
	}
}

// recordMembership binds the data directory to the cluster for good.
func (n *node) recordMembership() error {
	if err := n.file().write(n.cfg.Dir); err != nil {
		return err
	}
	n.updateState(func(s *nodeState) { s.Holds, s.JoiningAs = holdsMember, 0 })
	return nil
}
