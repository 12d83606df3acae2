package install

import (
	"bufio"
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tenure-cp/tenure/server/servertest"
)

const root = "../.."

func TestTheArchiveServes(t *testing.T) {
	const version = "v0.0.1-test"
	dist, name := t.TempDir(), fmt.Sprintf("tenure_%s_%s_%s", version, runtime.GOOS, runtime.GOARCH)
	run(t, root, "make", "dist", "VERSION="+version, "DIST="+dist, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	archive, sums := read(t, dist, name+".tar.gz"), read(t, dist, "tenure_"+version+"_checksums.txt")
	if want := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name); string(sums) != want {
		t.Errorf("the checksums are %q, want %q", sums, want)
	}
	run(t, dist, "tar", "-xzf", name+".tar.gz")
	tenure := filepath.Join(dist, name, "tenure")
	if said := run(t, dist, tenure, "version"); !strings.Contains(said, version) {
		t.Errorf("version says %q, want %s", said, version)
	}
	wantServes(t, tenure)
}

func TestGoInstallServesOnceItsSourceIsGone(t *testing.T) {
	source, bin := t.TempDir(), t.TempDir()
	for _, dir := range []string{"agentclient", "api", "cmd", "gen", "server", "store"} {
		must(t, os.CopyFS(filepath.Join(source, dir), os.DirFS(filepath.Join(root, dir))))
	}
	for _, file := range []string{"go.mod", "go.sum"} {
		must(t, os.WriteFile(filepath.Join(source, file), read(t, root, file), 0o600))
	}
	t.Setenv("GOBIN", bin)
	run(t, source, "go", "install", "./cmd/tenure")
	must(t, os.RemoveAll(source))
	wantServes(t, filepath.Join(bin, "tenure"))
}

func TestTheLibraryAloneLinksNeitherEtcdNorKubernetes(t *testing.T) {
	const module = "github.com/tenure-cp/tenure"
	checkout, err := filepath.Abs(root)
	must(t, err)
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/adopter")))
	must(t, os.WriteFile(filepath.Join(dir, "go.sum"), read(t, root, "go.sum"), 0o600))
	run(t, dir, "go", "mod", "init", "example.org/adopter")
	run(t, dir, "go", "mod", "edit", "-require="+module+"@v0.0.0", "-replace="+module+"="+checkout)
	run(t, dir, "go", "build", "-mod=mod", "-o", "adopter")

	adopter := filepath.Join(dir, "adopter")
	if said := run(t, dir, adopter, servertest.Start(t).GRPCAddr()); said != "holding Job/hello\n" {
		t.Errorf("the adopter says %q", said)
	}
	info, err := buildinfo.ReadFile(adopter)
	must(t, err)
	var linksTenure bool
	for _, linked := range info.Deps {
		if linksTenure = linksTenure || linked.Path == module; strings.HasPrefix(linked.Path, "go.etcd.io/") || strings.Contains(linked.Path, "k8s.io/") {
			t.Errorf("the adopter links %s", linked.Path)
		}
	}
	if !linksTenure {
		t.Errorf("the adopter's modules are not listed: %v", info.Deps)
	}
}

// wantServes runs a server in an empty directory, and asks for all that it has embedded.
func wantServes(t *testing.T, tenure string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), tenure, "serve", "--grpc-listen=127.0.0.1:0", "--http-listen=127.0.0.1:0", "--log-format=json")
	cmd.Dir, cmd.Env = t.TempDir(), []string{}
	log, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has killed it.
	var line struct{ Msg, HTTP string }
	for lines := bufio.NewScanner(log); line.Msg != "serving"; {
		last := lines.Text()
		if !lines.Scan() {
			t.Fatalf("the server did not start: %s", last)
		}
		_ = json.Unmarshal(lines.Bytes(), &line) // Only one line matters.
	}
	for _, path := range []string{"/", "/readyz", "/openapi.json", "/v1/status"} {
		reply, err := http.Get("http://" + line.HTTP + path)
		must(t, err)
		if reply.Body.Close(); reply.StatusCode != http.StatusOK {
			t.Errorf("%s answers %s", path, reply.Status)
		}
	}
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func read(t *testing.T, dir, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return data
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
