package embedded

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"
)

const callTimeout = 3 * time.Second

// nodeState is what a node tells its peers of itself.
type nodeState struct {
	Node      string   `json:"node"`
	Peers     []peer   `json:"peers"`
	Prefix    string   `json:"prefix"`
	Holds     contents `json:"holds"`
	JoiningAs types.ID `json:"joiningAs,omitempty"` // the ID that an empty node last asked for
	ClusterID types.ID `json:"clusterID,omitempty"` // 0 until etcd runs
	Leads     bool     `json:"leads"`

	Defragment defragmentStage `json:"defragment,omitempty"`
}

// answer is a peer's state, or else why it is not known.
type answer struct {
	peer  peer
	state nodeState
	err   error
}

func (n *node) describe() nodeState {
	n.mu.Lock()
	defer n.mu.Unlock()
	state := n.state
	if n.server != nil {
		state.ClusterID = n.server.Cluster().ID()
		state.Leads = n.server.Leader() == n.server.MemberID()
	}
	return state
}

func (n *node) updateState(change func(*nodeState)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change(&n.state)
}

func (n *node) askOthers(ctx context.Context) []answer {
	others := slices.DeleteFunc(slices.Clone(n.peers), func(p peer) bool { return p == n.self })
	answers := make([]answer, len(others))
	var asking sync.WaitGroup
	for i, other := range others {
		asking.Go(func() { answers[i] = n.ask(ctx, other) })
	}
	asking.Wait()
	return answers
}

func (n *node) ask(ctx context.Context, p peer) answer {
	var state nodeState
	if err := n.call(ctx, p, statePath, nil, &state); err != nil {
		return answer{peer: p, err: err}
	}
	if state.Node != p.Name {
		return answer{peer: p, err: fmt.Errorf("the node at %s is %q, not %q; correct --peers or its --node", p.Address, state.Node, p.Name)}
	}
	return answer{peer: p, state: state}
}

// describeTrouble lists, for the log, the peers that cannot be part of this node's quorum.
func (n *node) describeTrouble(ctx context.Context) string {
	var trouble strings.Builder
	for _, other := range n.askOthers(ctx) {
		switch {
		case other.err != nil:
			fmt.Fprintf(&trouble, "; %v", other.err)
		case other.state.Holds != holdsMember:
			fmt.Fprintf(&trouble, "; node %q has not joined", other.peer.Name)
		case other.state.ClusterID != 0 && other.state.ClusterID != n.describe().ClusterID:
			fmt.Fprintf(&trouble, "; node %q belongs to another cluster", other.peer.Name)
		}
	}
	return trouble.String()
}

// call sends a request to a peer as JSON, and decodes its reply.
func (n *node) call(ctx context.Context, p peer, path string, request, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, n.cfg.Cluster.urlOf(p.Address).String()+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := n.client.Do(post)
	if err != nil {
		return fmt.Errorf("node %q does not answer: %w", p.Name, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 512)) // The status is enough without it.
		return fmt.Errorf("node %q answers %s: %s", p.Name, response.Status, bytes.TrimSpace(text))
	}
	if err := json.NewDecoder(response.Body).Decode(reply); err != nil {
		return fmt.Errorf("%s is not the peer port of node %q: %w", p.Address, p.Name, err)
	}
	return nil
}
