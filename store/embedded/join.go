package embedded

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

// ErrReplaced is why a node's etcd stops by itself.
var ErrReplaced = errors.New("the cluster has replaced this node's etcd member; empty its data directory, and it joins again")

// joinRequest asks the leader to add an empty node, in place of whatever member it was before.
type joinRequest struct {
	Node peer     `json:"node"`
	ID   types.ID `json:"id"`
}

// join starts etcd as a learner under a new ID.
func (n *node) join(ctx context.Context, leader peer) (*member, error) {
	request := joinRequest{Node: n.self, ID: types.ID(rand.Int64() | 1)}
	n.updateState(func(s *nodeState) { s.JoiningAs = request.ID })
	var members []*membership.Member
	if err := n.call(ctx, leader, joinPath, request, &members); err != nil {
		return nil, waitError{err}
	}
	unfinished := n.file()
	unfinished.Joining = true
	if err := createData(n.cfg.Dir, unfinished.write); err != nil {
		return nil, fmt.Errorf("set up data directory %s: %w", n.cfg.Dir, err)
	}
	var entries []string
	for _, m := range members {
		entries = append(entries, m.Name+"="+m.PeerURLs[0])
	}
	cfg := n.etcdConfig()
	cfg.InitialCluster = strings.Join(entries, ",")
	m, err := n.startEtcd(cfg)
	if err != nil { // as when another node has joined meanwhile
		// Each try changes the cluster's members, and etcd keeps every ID that it has removed.
		n.failedJoins++
		sleep(ctx, min(time.Duration(n.failedJoins*n.failedJoins)*retryPause, time.Minute))
		return nil, errors.Join(waitError{err}, discardData(n.cfg.Dir))
	}
	n.cfg.Logger.Info("joining the cluster, and copying its store", "node", n.self.Name, "leader", leader.Name)
	return m, nil
}

// awaitVote returns once this node has the store and a vote, and a majority of the nodes have too.
func (n *node) awaitVote(ctx context.Context, server *etcdserver.EtcdServer) error {
	return n.retryWhileWaiting(ctx, func() error {
		try, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		err := catchUp(try, server)
		select {
		case <-server.StoppingNotify():
			return ErrReplaced
		default:
		}
		if err != nil {
			return waitFor("this node is copying the store, or reaches no majority%s", n.describeTrouble(ctx))
		}
		// From its promotion on, the quorum may depend on this node, so it must never start afresh.
		if n.describe().Holds != holdsMember {
			if err := n.recordMembership(); err != nil {
				return err
			}
		}
		if self := server.Cluster().Member(server.MemberID()); self != nil && self.IsLearner {
			if _, err := server.PromoteMember(try, uint64(self.ID)); err != nil {
				return waitFor("this node has no vote yet: %w", err)
			}
		}
		if err := n.checkVoters(server); err != nil {
			return err
		}
		return n.checkPrefix(ctx)
	})
}

// checkPrefix keeps a node from serving a store of its own beside the others', in which it would grant what they have granted.
func (n *node) checkPrefix(ctx context.Context) error {
	prefix, agreeing := n.describe().Prefix, 1
	for _, other := range n.askOthers(ctx) {
		if other.err == nil && other.state.Prefix == prefix {
			agreeing++
		}
	}
	if agreeing <= len(n.peers)/2 {
		return waitFor("no majority of the nodes answers with the --etcd-prefix %q; give every node the same", prefix)
	}
	return nil
}

// checkVoters keeps a seed from granting anything while it has the only copy.
func (n *node) checkVoters(server *etcdserver.EtcdServer) error {
	voters, votes := 0, false
	for _, m := range server.Cluster().Members() {
		if !m.IsLearner {
			voters++
			votes = votes || m.ID == server.MemberID()
		}
	}
	if !votes || voters <= len(n.peers)/2 {
		return waitFor("%d of the %d nodes have joined", voters, len(n.peers))
	}
	return nil
}

// catchUp returns once a server has applied all that its cluster had committed.
func catchUp(ctx context.Context, server *etcdserver.EtcdServer) error {
	return server.LinearizableReadNotify(ctx)
}
