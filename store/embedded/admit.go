package embedded

import (
	"context"
	"fmt"
	"net/url"

	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

// admit is the leader's part of a join. It returns the members, with the new one.
func (n *node) admit(ctx context.Context, server *etcdserver.EtcdServer, request joinRequest) ([]*membership.Member, error) {
	if _, known := findPeer(n.peers, request.Node.Name); !known {
		return nil, fmt.Errorf("its --peers have no node %q; correct --node and --peers", request.Node.Name)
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
		return nil, nodeTakenError(request.Node)
	}
	for _, former := range members {
		if former.Name != request.Node.Name {
			continue
		}
		if err := n.removeFormer(ctx, server, former, request.Node); err != nil {
			return nil, err
		}
	}
	learner := membership.NewMemberAsLearner(request.Node.Name, n.urlsOf(request.Node), "", nil)
	learner.ID = request.ID
	return server.AddMember(ctx, *learner)
}

// removeFormer removes the member that a node was, unless the node has moved and that member still answers.
func (n *node) removeFormer(ctx context.Context, server *etcdserver.EtcdServer, former *membership.Member, successor peer) error {
	address, err := url.Parse(former.PeerURLs[0])
	if err != nil {
		return err
	}
	if old := (peer{former.Name, address.Host}); old != successor {
		asking, cancel := context.WithTimeout(ctx, callTimeout/3) // A machine that is gone refuses nothing.
		defer cancel()
		if former.ID == server.MemberID() || n.ask(asking, old).err == nil {
			return nodeTakenError(old)
		}
	}
	n.cfg.Logger.Info("replacing the etcd member of a node that has no data", "node", former.Name, "etcd_member", former.ID.String())
	_, err = server.RemoveMember(ctx, uint64(former.ID))
	return err
}

func nodeTakenError(p peer) error {
	return fmt.Errorf("another server is node %q at %s; stop it, or correct --node", p.Name, p.Address)
}
