package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// runTenure runs a command to its end, and expects an exit code and some of what it prints.
func runTenure(t *testing.T, code int, text string, args ...string) {
	t.Helper()
	runBuild(t, buildTenure, code, text, args...)
}

func runBuild(t *testing.T, build func() (string, error), code int, text string, args ...string) {
	t.Helper()
	tenure, err := build()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), tenure, args...)
	cmd.Dir, cmd.Env = t.TempDir(), environ()
	if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != code || !strings.Contains(string(out), text) {
		t.Fatalf("tenure %q exited %d with %q, want %d with %q", args, cmd.ProcessState.ExitCode(), out, code, text)
	}
}

func TestRestoreMovesAStoreAndBeginsAnEpoch(t *testing.T) {
	t.Parallel()
	file, etcd := filepath.Join(t.TempDir(), "backup"), startEtcd(t)
	embedded := serve(t)
	old := dialGRPC(t, embedded)
	uid := old.register("a")
	old.acquireAll(uid, items("bulk", 300, configOf(8<<10)))
	must(t, errOf(old.Acquire(old.ctx, &tenurev1.AcquireRequest{MemberUid: uid, Object: object("kept"), Source: "remote"})))
	w := old.watch(&tenurev1.WatchClaimsRequest{Kind: "None"})
	w.snapshot()
	runTenure(t, 0, "backed up 304 keys", "backup", file, "--endpoints", embedded.grpc)
	late := old.acquire(uid, "late")

	runTenure(t, 0, "nothing is granted for 6s", "restore", file, "--etcd-endpoints", etcd.Endpoint(), "--hold", "6s")
	restored := time.Now()
	c := dialGRPC(t, serve(t, "--etcd-endpoints", etcd.Endpoint()))
	if kept := c.get("kept"); kept.GetState() != tenurev1.Claim_RESERVED || kept.GetSource() != "remote" {
		t.Errorf("got %v, want it reserved, with its source", kept)
	}
	wantReason(t, errOf(c.Heartbeat(c.ctx, &tenurev1.HeartbeatRequest{MemberUid: uid})), api.ReasonLeaseEnded)
	wantReason(t, errOf(c.Revoke(c.ctx, &tenurev1.RevokeRequest{Object: object("kept"), Etag: old.get("kept").GetEtag()})), api.ReasonEtagMismatch)
	stream, err := c.WatchClaims(c.ctx, &tenurev1.WatchClaimsRequest{Kind: "None", Cursor: w.cursor})
	must(t, err)
	wantReason(t, errOf(stream.Recv()), api.ReasonCursorExpired)

	granted, err := c.Acquire(c.ctx, &tenurev1.AcquireRequest{MemberUid: c.register("b"), Object: object("late"), Wait: durationpb.New(waitLimit)})
	must(t, err)
	if held := time.Since(restored); held < 4*time.Second { // the hold began a little before the command ended
		t.Errorf("a claim was granted %v into a hold of 6s", held)
	}
	if token := granted.GetClaim().GetToken(); token <= late.GetToken() || token >= 1<<53 {
		t.Errorf("got token %d, want one above %d, which was issued after the backup, and below 2^53", token, late.GetToken())
	}
	runTenure(t, 1, "not empty", "restore", file, "--etcd-endpoints", etcd.Endpoint())
	if c.get("late").GetToken() != granted.GetClaim().GetToken() {
		t.Error("a restore that was refused changed the store")
	}
}

func TestNewEpochEndsEveryMemberOfARunningStore(t *testing.T) {
	t.Parallel()
	etcd := startEtcd(t)
	runTenure(t, 1, "no store here", "restore", "--new-epoch", "--etcd-endpoints", etcd.Endpoint())
	c := dialGRPC(t, serve(t, "--etcd-endpoints", etcd.Endpoint()))
	before := c.acquire(c.registerFor("a", 90*time.Second), "web")
	runTenure(t, 0, "for 1m30s", "restore", "--new-epoch", "--etcd-endpoints", etcd.Endpoint())
	eventually(t, "the old token is void", func() bool {
		reply, err := c.CheckToken(c.ctx, &tenurev1.CheckTokenRequest{Object: object("web"), Token: before.GetToken()})
		return err == nil && !reply.GetValid()
	})
	uid := c.register("b")
	wantReason(t, errOf(c.Acquire(c.ctx, &tenurev1.AcquireRequest{MemberUid: uid, Object: object("web")})), api.ReasonMemberPaused)
	if cause := c.heartbeat(uid).GetMember().GetPausedBy(); cause != "restore" {
		t.Errorf("paused by %q, want restore", cause)
	}
}

func TestBadBackupChangesNothing(t *testing.T) {
	t.Parallel()
	whole, err := os.ReadFile("testdata/format/v1.backup")
	must(t, err)
	dir := t.TempDir()
	file, data := filepath.Join(dir, "backup"), filepath.Join(dir, "data")
	must(t, os.WriteFile(file, whole[:len(whole)-1], 0o600))
	runTenure(t, 1, "truncated", "restore", file, "--data-dir", data)
	runTenure(t, 1, "cannot reach a server", "backup", file, "--endpoints", "127.0.0.1:1")
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("the folder holds %v, want only the file that was there", left)
	}
	if kept, _ := os.ReadFile(file); len(kept) != len(whole)-1 {
		t.Error("a backup that failed changed its file")
	}
}
