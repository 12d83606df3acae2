//go:build image

package image

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// engine is buildah with a store of its own. It needs no daemon and no container runtime.
type engine struct {
	*testing.T
	dir string
}

func (e engine) command(args ...string) *exec.Cmd {
	cmd := exec.Command("buildah", append([]string{"--storage-driver=vfs", "--root", e.dir + "/root", "--runroot", e.dir + "/run"}, args...)...)
	cmd.Dir, cmd.Env = "../..", append(os.Environ(), "BUILDAH_ISOLATION=chroot")
	return cmd
}

func (e engine) output(cmd *exec.Cmd) string {
	e.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		e.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (e engine) run(args ...string) string {
	e.Helper()
	return e.output(e.command(args...))
}

// build builds the Dockerfile as it is. This machine's Go, shell and CA certificates stand in for the Go image, so nothing is pulled.
func (e engine) build() {
	dockerfile, err := os.ReadFile("../../deploy/Dockerfile")
	if err != nil {
		e.Fatal(err)
	}
	goEnv := strings.Split(e.output(exec.Command("go", "env", "GOROOT", "GOMODCACHE", "GOCACHE")), "\n")
	const certificates = "/etc/ssl/certs/ca-certificates.crt"
	builder := e.run("from", "scratch")
	e.run("copy", builder, certificates, certificates)
	e.run("config", "--env=PATH="+filepath.Join(goEnv[0], "bin")+":/usr/bin:/bin", "--env=GOMODCACHE="+goEnv[1], "--env=GOCACHE="+goEnv[2],
		"--env=GOPROXY=off", "--env=GOTMPDIR=/src", "--env=HOME=/root", builder)
	e.run("commit", builder, regexp.MustCompile(`golang:\S+`).FindString(string(dockerfile)))

	e.output(exec.Command("go", "mod", "download"))
	args := []string{"build", "--pull-never", "--file=deploy/Dockerfile", "--ignorefile=deploy/Dockerfile.dockerignore", "--build-arg=VERSION=v1.2.3-image", "--tag=tenure"}
	for _, dir := range append([]string{"/usr", "/bin", "/lib", "/lib64"}, goEnv...) {
		if _, err := os.Stat(dir); err == nil {
			args = append(args, "--volume="+dir+":"+dir)
		}
	}
	e.run(append(args, ".")...)
}

func TestTheImageRunsAsItsOwnUser(t *testing.T) {
	e := engine{t, t.TempDir()}
	e.build()
	var image struct {
		OCIv1 struct {
			Config struct{ Entrypoint, Cmd []string }
		}
	}
	if err := json.Unmarshal([]byte(e.run("inspect", "--type=image", "tenure")), &image); err != nil {
		t.Fatal(err)
	}
	container, config := e.run("from", "--pull-never", "tenure"), image.OCIv1.Config
	root := e.run("mount", container)
	// Free ports stand in for the default ones, since the container shares this machine's network.
	inside := func(args ...string) *exec.Cmd {
		return e.command(slices.Concat([]string{"run", "--env=TENURE_GRPC_LISTEN=127.0.0.1:0", "--env=TENURE_HTTP_LISTEN=127.0.0.1:0", container, "--"}, config.Entrypoint, args)...)
	}
	if version := e.output(inside("version")); !strings.Contains(version, "v1.2.3-image") {
		t.Errorf("the version is %q", version)
	}
	e.output(inside("demo", "--exit", "--pace=0s")) // It keeps its data in /tmp.

	server := inside(config.Cmd...)
	log, err := server.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	stop := func() { _ = server.Process.Signal(syscall.SIGTERM) } // It fails only if the process has ended.
	defer time.AfterFunc(time.Minute, stop).Stop()
	defer func() { stop(); _, _ = io.Copy(io.Discard, log); _ = server.Wait() }()
	var said string
	for lines := bufio.NewScanner(log); !strings.Contains(said, "to open it, give --grpc-listen"); said += lines.Text() + "\n" {
		if !lines.Scan() {
			t.Fatalf("the server did not say how to open it:\n%s", said)
		}
	}
	reply, err := http.Get("http://" + regexp.MustCompile(`http=(\S+)`).FindStringSubmatch(said)[1] + "/readyz")
	if err != nil || reply.Body.Close() != nil || reply.StatusCode != http.StatusOK {
		t.Fatalf("/readyz gave %v, %v", reply, err)
	}
	data, err := os.Stat(filepath.Join(root, "var/lib/tenure/tenure-data"))
	if err != nil || data.Sys().(*syscall.Stat_t).Uid != 65532 {
		t.Errorf("the data is %+v, %v; want it to belong to user 65532", data, err)
	}
}
