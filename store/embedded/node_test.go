package embedded

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"google.golang.org/protobuf/encoding/protowire"
)

func TestALoneStoreSeedsTheClusterAndOutlivesItsNode(t *testing.T) {
	a, b, c := newNodes(t)
	c.storeAlone()
	a.begin()
	b.begin()
	a.wantWaiting("forms only once every node has answered")
	must(t, errors.Join(c.begin().result(), a.result(), b.result()))

	former := c.etcd.member.etcd.Server.MemberID()
	c.stop()
	old := filepath.Join(t.TempDir(), "old")
	must(t, os.Rename(c.cfg.Dir, old))
	startAll(c)
	wantStored(t, c.client())
	members := c.etcd.member.etcd.Server.Cluster().Members()
	if len(members) != 3 || slices.ContainsFunc(members, func(m *membership.Member) bool { return m.IsLearner || m.ID == former }) {
		t.Errorf("the members are %v, want three voters without %s", c.etcd.member.etcd.Server.Cluster(), former)
	}

	// The old disk comes back.
	c.stop()
	returned := &testNode{t: t, cfg: c.cfg}
	returned.cfg.Dir = old
	if err := returned.begin().result(); !errors.Is(err, ErrReplaced) {
		t.Errorf("on its old data the node got %v, want %v", err, ErrReplaced)
	}
	a.stop()
	startAll(c) // Its vote is needed.
	put(t, b.client())
}

func TestEmptyNodesDoNotOutvoteAFullOne(t *testing.T) {
	a, b, c := newNodes(t)
	startAll(a, b, c)
	put(t, c.client())
	a.wipe()
	b.wipe()
	a.begin()
	b.begin()
	a.wantWaiting("the others have no quorum")
	b.wantWaiting("the others have no quorum")
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := c.client().Get(ctx, "key"); err == nil {
		t.Error("a node with no quorum answered a read")
	}

	// A restore is the way out, once the last of the old cluster is gone.
	b.stop()
	b.storeAlone()
	wantError(t, b.begin().result(), `node "c" belongs to a cluster already`)
	c.wipe()
	startAll(b, c)
	must(t, a.result())
	wantStored(t, a.client())
}

func TestTwoStoresAreRefusedAndKept(t *testing.T) {
	a, b, c := newNodes(t)
	a.storeAlone()
	b.storeAlone()
	c.begin()
	a.begin()
	b.begin()
	refused := a
	select {
	case <-a.started:
	case <-b.started:
		refused = b
	}
	wantError(t, refused.result(), "each have a store of their own")
	for _, n := range []*testNode{a, b} {
		n.stop()
		wantStored(t, start(t, Config{Dir: n.cfg.Dir}).Client())
	}
}

func TestANodeWithAnotherPrefixDoesNotStart(t *testing.T) {
	a, b, c := newNodes(t)
	a.cfg.Prefix, b.cfg.Prefix, c.cfg.Prefix = "/tenure", "/tenure/", "/other"
	c.begin()
	startAll(a, b)
	c.wantWaiting("--etcd-prefix")
}

func TestANodeMovesToAnotherAddress(t *testing.T) {
	a, b, c := newNodes(t)
	startAll(a, b, c)
	put(t, a.client())
	addrs := freeAddrs(t, 2)
	moved := &testNode{t: t, cfg: c.cfg}
	moved.cfg.Dir, moved.cfg.Cluster = t.TempDir(), &Cluster{Node: "c", Peers: c.cfg.Cluster.Peers, Listen: addrs[0]}
	moved.begin().wantWaiting("another server is node")
	moved.stop()
	moved.cfg.Cluster = &Cluster{Node: "d", Peers: append(slices.Clone(c.cfg.Cluster.Peers[:2]), "d="+addrs[1])}
	moved.begin().wantWaiting("its --peers have no node")
	moved.stop()
	moved.cfg.Cluster = &Cluster{Node: "c", Peers: append(slices.Clone(c.cfg.Cluster.Peers[:2]), "c="+addrs[1])}
	moved.begin().wantWaiting("another server is node")

	// The old c is only cut off, and stops once it hears of its successor.
	c.etcd.node.closePort()
	eventually(t, "the old c has stopped", func() bool {
		select {
		case <-c.etcd.Stopped():
			return true
		default:
			_, _ = c.client().Status(t.Context(), "") // etcd's own would panic
			return false
		}
	})
	must(t, moved.result())
	wantStored(t, moved.client())
}

func TestASeedServesNothingAlone(t *testing.T) {
	a, b, c := newNodes(t)
	a.storeAlone()
	self, peers, err := a.cfg.Cluster.parse()
	must(t, err)
	a.cfg.Logger = slog.New(slog.DiscardHandler)
	seed := &node{cfg: a.cfg, self: self, peers: peers}
	must(t, errors.Join(seed.advertiseAddress(t.Context()), seed.recordMembership()))
	a.begin().wantWaiting("1 of the 3 nodes have joined")

	// b was stopped while it copied the store, and starts afresh.
	must(t, createData(b.cfg.Dir, nodeFile{Joining: true}.write))
	must(t, os.MkdirAll(datadir.ToSnapDir(b.cfg.Dir), 0o700))
	must(t, os.WriteFile(datadir.ToBackendFileName(b.cfg.Dir), []byte("half a database"), 0o600))
	startAll(b)
	must(t, a.result())
	startAll(c)
	wantStored(t, c.client())
}

func TestThePeerPortProtectsItsCallers(t *testing.T) {
	a, b, c := newNodes(t)
	startAll(a, b, c)
	server := a.etcd.member.etcd.Server
	status := func(path string, body []byte, headers ...string) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+a.etcd.node.self.Address+path, bytes.NewReader(body))
		must(t, err)
		if body == nil {
			request.Method = http.MethodGet
		}
		for header := range slices.Chunk(headers, 2) {
			request.Header.Set(header[0], header[1])
		}
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	// etcd means to refuse this with 403, but does not. Its sender would take that for its own removal, and stop.
	// So if a later etcd does, a node that comes back with its old data stops the leader.
	toAnother := protowire.AppendVarint(protowire.AppendTag(nil, 2, protowire.VarintType), uint64(server.MemberID()+1)) // a Raft message
	if got := status("/raft", toAnother, "X-Etcd-Cluster-ID", server.Cluster().ID().String(), "X-Server-Version", version.Version); got != http.StatusInternalServerError {
		t.Errorf("a message for another member got %d, want 500", got)
	}
	if page, join := status(statePath, nil, "Origin", "http://localhost"), status(joinPath, []byte("{}")); page != http.StatusBadRequest || join != http.StatusBadRequest {
		t.Errorf("a web page got %d, and an empty join %d, want 400", page, join)
	}
	b.stop()
	c.stop()
	if got := status("/members", nil); got != http.StatusServiceUnavailable {
		t.Errorf("a node with no quorum answered %d for its members, which may be out of date", got)
	}
}

func TestNodesDefragmentOneAtATime(t *testing.T) {
	a, b, c := newNodes(t)
	startAll(a, b, c)
	var running, done atomic.Int32
	var nodes sync.WaitGroup
	for _, n := range []*testNode{a, b, c} {
		nodes.Go(func() {
			err := n.etcd.node.defragmentInTurn(t.Context(), func() error {
				if running.Add(1) > 1 {
					t.Error("two nodes defragment at once")
				}
				defer done.Add(1)
				defer running.Add(-1)
				time.Sleep(retryPause) // as for a larger file
				return n.etcd.member.etcd.Server.Defragment()
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	nodes.Wait()
	if done.Load() != 3 {
		t.Errorf("%d nodes have defragmented, want 3", done.Load())
	}
	c.stop()
	eventually(t, "a leader defragments, though a node is down, and hands over first", func() bool {
		leader := a
		if b.etcd.node.describe().Leads {
			leader = b
		}
		led := leader.etcd.node.describe().Leads
		_, err := leader.client().Defragment(t.Context(), "")
		must(t, err)
		return led && !leader.etcd.node.describe().Leads
	})
}
