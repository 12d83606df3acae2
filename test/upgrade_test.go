package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store/embedded"
)

const (
	// releasedCommit is the release that knows only format 1.
	releasedCommit = "876fe349ec0560ff346ccab46894079165aaadda"
	// raiseDelay is how long only new replicas must have stood before the format is raised.
	raiseDelay = time.Minute
	// tooNew is what the release says of a store in format 2.
	tooNew = "upgrade tenure to open it"
)

var buildReleased = sync.OnceValues(func() (string, error) {
	extract := exec.Command("../.ci/source", releasedCommit)
	extract.Stderr = os.Stderr
	source, err := extract.Output()
	if err != nil {
		return "", fmt.Errorf("get the released source: %w", err)
	}
	path := filepath.Join(binDir, "tenure-released")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/tenure")
	build.Dir = strings.TrimSpace(string(source))
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the released tenure: %w\n%s", err, out)
	}
	return path, nil
})

// stop ends the server as an operator does.
func (p *process) stop() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	if code := p.exitCode(); code != 0 {
		p.t.Fatalf("the server exited with %d", code)
	}
}

func (c *client) format() int32 {
	c.t.Helper()
	reply, err := tenurev1.NewStoreServiceClient(c.conn).GetStatus(c.ctx, &tenurev1.GetStatusRequest{})
	must(c.t, err)
	return reply.GetStatus().GetStore().GetFormat()
}

func (c *client) wantFormat(want int32, when string) {
	c.t.Helper()
	if got := c.format(); got != want {
		c.t.Fatalf("the format is %d %s, want %d", got, when, want)
	}
}

// countLeases returns how many members live, and how many of them by an etcd lease.
func countLeases(t *testing.T, etcd *embedded.Etcd) (all, attached int) {
	t.Helper()
	reply, err := etcd.Client().Get(t.Context(), "/tenure/l/", clientv3.WithPrefix())
	must(t, err)
	for _, kv := range reply.Kvs {
		if kv.Lease != 0 {
			attached++
		}
	}
	return len(reply.Kvs), attached
}

func TestARollingUpgradeCostsNoClaim(t *testing.T) {
	t.Parallel()
	must(t, errOf(buildTenure())) // so that no replica is down for as long as a build takes
	etcd := startEtcd(t)
	shared := "--etcd-endpoints=" + etcd.Endpoint()
	var released []*process
	var endpoints []string
	for range 3 {
		p := serveBuild(t, buildReleased, shared)
		released, endpoints = append(released, p), append(endpoints, p.grpc)
	}
	load := startLoad(t, endpoints)
	load.carriesOn("on the released replicas")

	var upgraded *process
	for i, old := range released[:2] {
		old.stop()
		upgraded = serve(t, shared, "--grpc-listen", old.grpc)
		load.carriesOn(fmt.Sprint("with ", i+1, " replicas replaced"))
		dialGRPC(t, upgraded).wantFormat(1, "beside a released replica")
	}
	if all, attached := countLeases(t, etcd); attached != all {
		t.Fatalf("only %d of %d members have an etcd lease, which the released replica needs", attached, all)
	}

	// The last one is cut off, and its place in the election runs out.
	frozen, c := released[2], dialGRPC(t, upgraded)
	must(t, frozen.cmd.Process.Signal(syscall.SIGSTOP))
	frozenAt := time.Now()
	load.carriesOn("with the last released replica frozen")
	time.Sleep(time.Until(frozenAt.Add(raiseDelay * 3 / 4)))
	c.wantFormat(1, "before a minute has passed")
	eventually(t, "the format is raised", func() bool { return c.format() == 2 })
	t.Logf("the format was raised %s after the last released replica froze", time.Since(frozenAt).Round(time.Second))

	must(t, frozen.cmd.Process.Signal(syscall.SIGCONT))
	if code := frozen.exitCode(); code != 1 || !strings.Contains(frozen.log.String(), tooNew) {
		t.Errorf("the released replica exited with %d as it woke, want 1 and %q", code, tooNew)
	}
	eventually(t, "no member has an etcd lease", func() bool {
		_, attached := countLeases(t, etcd)
		return attached == 0
	})
	// The members' old leases would run out by themselves, a TTL later.
	leases, err := etcd.Client().Leases(c.ctx)
	must(t, err)
	for _, lease := range leases.Leases {
		_, _ = etcd.Client().Revoke(c.ctx, lease.ID) // It may have just run out.
	}
	load.carriesOn("in format 2")
}

// Both stores wait out the same minute. In each, the elected replica would raise the format if the other let it.
func TestOneReplicaHoldsTheRaiseBack(t *testing.T) {
	t.Parallel()
	must(t, errOf(buildTenure()))
	type heldStore struct {
		holder   string
		shared   string
		replicas []*process
		claim    *tenurev1.Claim
	}
	begin := func(holder string, build func() (string, error), flags ...string) heldStore {
		s := heldStore{holder: holder, shared: "--etcd-endpoints=" + startEtcd(t).Endpoint()}
		first := serveBuild(t, buildReleased, s.shared)
		willing := serve(t, s.shared)
		first.stop()
		s.replicas = []*process{willing, serveBuild(t, build, append(flags, s.shared)...)}
		c := dialGRPC(t, willing)
		s.claim = c.acquire(c.register("a"), "web")
		return s
	}
	stores := []heldStore{begin("a released replica", buildReleased), begin("--keep-format", buildTenure, "--keep-format")}
	time.Sleep(raiseDelay + 5*time.Second)

	for _, s := range stores {
		dialGRPC(t, s.replicas[0]).wantFormat(1, "in spite of "+s.holder)
		for _, p := range s.replicas {
			p.stop()
		}
		back := dialGRPC(t, serveBuild(t, buildReleased, s.shared))
		back.heartbeat(s.claim.GetMemberUid())
		if now := back.get("web"); now.GetToken() != s.claim.GetToken() {
			t.Errorf("after %s and the way back, the claim %v is %v", s.holder, s.claim, now)
		}
	}
}
