package embedded

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/test/freeport"
)

// testNode is a node's settings and directory, which outlast its runs.
type testNode struct {
	t   *testing.T
	cfg Config
	*run
}

// run is one start of a node.
type run struct {
	log     logBuffer
	started chan struct{} // closed once Start has returned etcd or err
	etcd    *Etcd
	err     error
	stop    func()
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func eventually(t *testing.T, what string, isTrue func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !isTrue(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// freeAddrs returns addresses that differ from each other.
func freeAddrs(t *testing.T, count int) (addrs []string) {
	for range count {
		addr, err := freeport.Addr()
		must(t, err)
		addrs = append(addrs, addr)
	}
	return addrs
}

// newNodes returns three that are empty and not running.
func newNodes(t *testing.T) (a, b, c *testNode) {
	t.Parallel()
	addrs := freeAddrs(t, 3)
	peers := []string{"a=" + addrs[0], "b=" + addrs[1], "c=" + addrs[2]}
	node := func(name string) *testNode {
		return &testNode{t: t, cfg: Config{Dir: t.TempDir(), UnsafeNoSync: true, Cluster: &Cluster{Node: name, Peers: peers}}}
	}
	return node("a"), node("b"), node("c")
}

// begin does not wait for the start.
func (n *testNode) begin() *testNode {
	r, cfg := &run{started: make(chan struct{})}, n.cfg
	cfg.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
	go func() {
		defer close(r.started)
		r.etcd, r.err = Start(ctx, cfg)
	}()
	r.stop = func() {
		cancel()
		<-r.started
		if r.etcd != nil {
			r.etcd.member.etcd.Server.HardStop() // A leader hands nothing over, as when it crashes.
			r.etcd.Close()
		}
	}
	n.t.Cleanup(func() {
		r.stop()
		if n.t.Failed() {
			n.t.Logf("node %s said:\n%s", cfg.Cluster.Node, &r.log)
		}
	})
	n.run = r
	return n
}

func (n *testNode) result() error {
	<-n.started
	return n.err
}

// wantWaiting checks that the node says why it has not started.
func (n *testNode) wantWaiting(reason string) {
	n.t.Helper()
	eventually(n.t, "the node says: "+reason, func() bool { return strings.Contains(n.log.String(), reason) })
	select {
	case <-n.started:
		n.t.Fatalf("the node has stopped waiting, with the error %v", n.err)
	default:
	}
}

func (n *testNode) wipe() {
	n.stop()
	must(n.t, os.RemoveAll(n.cfg.Dir))
}

func (n *testNode) client() *clientv3.Client { return n.etcd.Client() }

// storeAlone gives the node's directory a lone store that has the key of [put].
func (n *testNode) storeAlone() {
	lone := start(n.t, Config{Dir: n.cfg.Dir})
	put(n.t, lone.Client())
	lone.Close()
}

func startAll(nodes ...*testNode) {
	for _, n := range nodes {
		n.begin()
	}
	for _, n := range nodes {
		n.t.Helper()
		must(n.t, n.result())
	}
}
