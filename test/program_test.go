package test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

var buildTenure = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binDir, "tenure")
	if out, err := exec.Command("go", "build", "-o", path, "../cmd/tenure").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build tenure: %w\n%s", err, out)
	}
	return path, nil
})

// environ is this process's environment, less any settings for a developer's own server.
func environ() []string {
	var kept []string
	for _, entry := range os.Environ() {
		if !strings.HasPrefix(entry, "TENURE_") {
			kept = append(kept, entry)
		}
	}
	return append(kept, "no_proxy=127.0.0.1")
}

// process is one run of "tenure serve".
type process struct {
	t          *testing.T
	cmd        *exec.Cmd
	log        syncBuffer
	exited     chan struct{}
	grpc, http string
}

func (p *process) GRPCAddr() string { return p.grpc }
func (p *process) HTTPAddr() string { return p.http }

// launch starts the program on free ports, unless flags name others.
func launch(t *testing.T, flags ...string) *process {
	t.Helper()
	return launchBuild(t, buildTenure, flags...)
}

func launchBuild(t *testing.T, build func() (string, error), flags ...string) *process {
	t.Helper()
	tenure, err := build()
	must(t, err)
	p := &process{t: t, exited: make(chan struct{})}
	p.cmd = exec.Command(tenure, append([]string{"serve", "--grpc-listen=127.0.0.1:0", "--http-listen=127.0.0.1:0"}, flags...)...)
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = t.TempDir(), environ(), &p.log, &p.log
	must(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // exitCode reports it
	}()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("%s said:\n%s", p.cmd, &p.log)
		}
	})
	return p
}

var servingLine = regexp.MustCompile(`serving.*\bgrpc=(\S+).*\bhttp=(\S+)\s`)

// serve launches the program and waits until it is ready.
func serve(t *testing.T, flags ...string) *process {
	t.Helper()
	return serveBuild(t, buildTenure, flags...)
}

func serveBuild(t *testing.T, build func() (string, error), flags ...string) *process {
	t.Helper()
	p := launchBuild(t, build, flags...)
	eventually(t, "the server is ready", func() bool { return p.hasExited() || servingLine.MatchString(p.log.String()) })
	if p.hasExited() {
		t.Fatal("the server did not start")
	}
	addrs := servingLine.FindStringSubmatch(p.log.String())
	p.grpc, p.http = addrs[1], addrs[2]
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) exitCode() int {
	p.t.Helper()
	eventually(p.t, "the server exits", p.hasExited)
	return p.cmd.ProcessState.ExitCode()
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
