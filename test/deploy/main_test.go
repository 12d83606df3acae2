package deploy

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/tenure-cp/tenure/test/kubetest"
)

const chart = "../../deploy/helm/tenure"

var (
	cluster               *kubetest.Cluster
	admin                 *kubernetes.Clientset
	shared                *site // of those two
	scratch, helm, tenure string
)

// site is a Kubernetes cluster to install in.
type site struct {
	cluster         *kubetest.Cluster
	admin           *kubernetes.Clientset
	adminKubeconfig string
}

func startSite(ctx context.Context, dir string) (_ *site, err error) {
	s := &site{adminKubeconfig: filepath.Join(dir, "kubeconfig")}
	if s.cluster, err = kubetest.Start(ctx, kubetest.Config{}); err != nil {
		return nil, err
	}
	s.admin = kubernetes.NewForConfigOrDie(s.cluster.RESTConfig())
	if err = s.cluster.WriteKubeconfig(s.adminKubeconfig, ""); err != nil {
		s.cluster.Stop()
	}
	return s, err
}

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	ctx := context.Background()
	if scratch, err = os.MkdirTemp("", "tenure-deploy-"); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if helm, err = kubetest.Program(ctx, "helm"); err != nil {
		return err
	}
	if tenure, err = buildAsTheDockerfileDoes(filepath.Join(scratch, "src")); err != nil {
		return err
	}
	if shared, err = startSite(ctx, scratch); err != nil {
		return err
	}
	cluster, admin = shared.cluster, shared.admin
	defer cluster.Stop()
	if _, err := runHelm("install", "crds", "testdata/crds"); err != nil {
		return err
	}
	// The first release installs the chart's definitions, and two that were both first would race.
	if _, err := runHelm("install", "first", chart, "--set=image.repository=tenure"); err != nil {
		return err
	}
	m.Run()
	return nil
}

// command leaves out the developer's own settings, so that nothing reaches their cluster or server.
func command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc([]string{"TENURE_", "HELM_", "KUBE", "OTEL_"}, func(p string) bool { return strings.HasPrefix(entry, p) })
	})
	return cmd
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", filepath.Base(cmd.Path), err, out, &stderr)
	}
	return string(out), nil
}

func runHelm(args ...string) (string, error) {
	cmd := command(helm, args...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+filepath.Join(scratch, "kubeconfig"),
		"HELM_CACHE_HOME="+scratch, "HELM_CONFIG_HOME="+scratch, "HELM_DATA_HOME="+scratch)
	return output(cmd)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// saying checks that a command succeeds and prints something.
func saying(want string) func(string, error) error {
	return func(out string, err error) error {
		if err == nil && !strings.Contains(out, want) {
			return fmt.Errorf("%q is missing from:\n%s", want, out)
		}
		return err
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
