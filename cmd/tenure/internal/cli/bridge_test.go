package cli

import (
	"bufio"
	"context"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/test/kubetest"
)

func TestBridgeServesUntilSIGTERM(t *testing.T) {
	t.Parallel()
	cluster, err := kubetest.Start(t.Context(), kubetest.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Stop()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	if err := cluster.WriteKubeconfig(kubeconfig, ""); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "tenure", "bridge", "--kubeconfig", kubeconfig, "--endpoints", servertest.Start(t).GRPCAddr(),
		"--http-listen", "127.0.0.1:0", "--resources", "namespaces", "--kopf-peering", "operator:default", "--leases", "etcd:app=etcd")
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var log string
	for lines := bufio.NewScanner(stderr); strings.Count(log, "msg=serving part=") < 3; log += lines.Text() + "\n" {
		if !lines.Scan() {
			t.Fatalf("the bridge ended with %v:\n%s", cmd.Wait(), log)
		}
	}
	for _, path := range []string{"/healthz", "/readyz"} {
		reply, err := http.Get("http://" + regexp.MustCompile(`http=(\S+)`).FindStringSubmatch(log)[1] + path)
		if err != nil {
			t.Fatal(err)
		}
		reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			t.Errorf("%s answered %s", path, reply.Status)
		}
	}
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Errorf("the bridge ended with %v", err)
	}
}
