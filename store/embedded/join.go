package embedded

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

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
		return nil, errors.Join(waitError{err}, discardData(n.cfg.Dir))
	}
	n.cfg.Logger.Info("joining the cluster, and copying its store", "node", n.self.Name, "leader", leader.Name)
	return m, nil
}

// admit is the leader's part of a join. It returns the members, with the new one.
func (n *node) admit(ctx context.Context, server *etcdserver.EtcdServer, request joinRequest) ([]*membership.Member, error) {
	if known, _ := findPeer(n.peers, request.Node.Name); known != request.Node {
		return nil, fmt.Errorf("its --peers do not have %s=%s; give every node the same", request.Node.Name, request.Node.Address)
	}
	if err := n.admitting.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer n.admitting.Release(1)
	if err := catchUp(ctx, server); err != nil {
		return nil, err
	}
	// The members are read before the node is asked. If it is still empty then, its former member is
	// dead. So neither a request that comes late nor a second server under one name removes a live one.
	members := server.Cluster().Members()
	joiner := n.ask(ctx, request.Node)
	if joiner.err != nil {
		return nil, joiner.err
	}
	if joiner.state.JoiningAs != request.ID {
		return nil, fmt.Errorf("another server is node %q at %s; stop it, or correct --node", request.Node.Name, request.Node.Address)
	}
	for _, former := range members {
		if former.Name != request.Node.Name || former.ID == server.MemberID() { // A new seed still has a lone store's name.
			continue
		}
		n.cfg.Logger.Info("replacing the etcd member of a node that has no data", "node", former.Name, "etcd_member", former.ID.String())
		if _, err := server.RemoveMember(ctx, uint64(former.ID)); err != nil {
			return nil, err
		}
	}
	learner := membership.NewMemberAsLearner(request.Node.Name, n.urlsOf(request.Node), "", nil)
	learner.ID = request.ID
	return server.AddMember(ctx, *learner)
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
		return n.checkVoters(server)
	})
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
