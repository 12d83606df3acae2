package cli

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/tenure-cp/tenure/server/servertest"
)

// waitingRun starts a run with a long wait, and returns once it has said that it waits for what matches pattern.
func (w *world) waitingRun(pattern string, flags ...string) (finish func()) {
	w.Helper()
	out, err := os.Create(filepath.Join(w.dir, "waiting"))
	w.check(err)
	defer out.Close()
	args := append([]string{"claim", "run", "Job/x", "--agent", "jobs", "--wait", "1m"}, flags...)
	cmd := w.command("tenure", append(args, "--", "echo", "ran")...)
	cmd.Stdout, cmd.Stderr = out, out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	w.check(cmd.Start())
	w.Cleanup(func() { _ = cmd.Process.Kill() })
	w.await("waiting", `^tenure: waiting up to .*`+pattern)
	return func() {
		w.Helper()
		w.await("waiting", `^ran$`)
		w.check(cmd.Wait())
	}
}

// serveProcess runs "tenure serve" with flags, and points the world's commands at it.
func (w *world) serveProcess(flags string) {
	cmd := w.command("sh", "-c", "exec tenure serve --grpc-listen 127.0.0.1:0 --http-listen 127.0.0.1:0 "+flags+" 2>log")
	w.check(cmd.Start())
	w.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	w.addr = servingAddress.FindStringSubmatch(w.await("log", servingAddress.String()))[1]
}

var servingAddress = regexp.MustCompile(`msg=serving.* grpc=(\S+) `)

func TestRunWaitsForAServer(t *testing.T) {
	for name, endpoint := range map[string]func(*world) string{
		"that refuses connections":     func(w *world) string { return w.addr },
		"behind a proxy that hangs up": func(w *world) string { return servertest.NewProxy(w.TB, w.addr).Addr() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			addr := endpoint(w)
			w.server.Stop()
			w.run("echo ran", "--wait", "300ms", "--endpoints", addr).exits(exitFailure, "\ntenure: cannot ")
			finish := w.waitingRun("cannot ", "--endpoints", addr)
			w.server.Restart()
			finish()
		})
	}
}

func TestRunWaitsAsAStandby(t *testing.T) {
	w := newWorld(t)
	w.sh("tenure agent apply jobs --mode SINGLE_ACTIVE")
	active := w.run(`echo >ready; until [ -e done ]; do sleep 0.05; done`)
	w.await("ready", `\n`)
	w.run("echo ran").exits(exitFailure, "is PAUSED")
	w.run("echo ran", "--wait", "300ms").exits(exitFailure, "is PAUSED")
	finish := w.waitingRun("is PAUSED")
	w.sh("touch done")
	active.exits(0, "")
	finish()
}

func TestRunWaitsOutAFreeze(t *testing.T) {
	w := newWorld(t)
	w.sh("tenure agent apply jobs && tenure agent freeze jobs --duration 1h")
	interrupted := w.run("echo ran", "--wait", "1h")
	w.awaitMembers(1)
	w.check(interrupted.Signal(syscall.SIGTERM))
	interrupted.exits(128+int(syscall.SIGTERM), "")

	finish := w.waitingRun("freeze")
	w.sh("tenure agent resume jobs")
	finish()
}

func TestRunWaitsOutTheHoldOfARestore(t *testing.T) {
	w := newWorld(t)
	w.sh("tenure backup copy && tenure restore copy --hold 8s")
	w.serveProcess("")
	w.run("echo ran", "--wait", "1m").exits(0, "ran")
}

func TestRunWaitsOutARateLimit(t *testing.T) {
	w := newWorld(t)
	w.serveProcess("--caller-rate 0.4 --caller-burst 1")
	w.sh("tenure agent list")
	w.run("echo ran", "--wait", "1m").exits(0, "ran")
}

func TestRunWaitsForRoomInAQuota(t *testing.T) {
	w := newWorld(t)
	w.serveProcess("--max-claims-per-agent 1")
	w.sh("tenure claim run Job/other --agent jobs --sticky -- true")
	finish := w.waitingRun("limit of 1 claims")
	w.sh("tenure claim revoke Job/other")
	finish()
}

func TestRunNamesAFullQuotaOfMembers(t *testing.T) {
	w := newWorld(t)
	w.serveProcess("--max-members-per-agent 1")
	first := w.run(`echo >ready; until [ -e done ]; do sleep 0.05; done`)
	w.await("ready", `\n`)

	const refusal = `agent "jobs" has reached the limit of 1 `
	refused := []*process{
		w.run("echo ran", "--timeout", "5s"),
		w.run("echo ran", "--timeout", "5s", "--wait", "300ms"),
		w.run("echo ran", "--timeout", "5s", "--preempt"),
	}
	finish := w.waitingRun(refusal)
	for _, run := range refused {
		run.exits(exitFailure, "tenure: "+refusal)
	}
	w.sh("touch done")
	first.exits(0, "")
	finish()
}

func TestRunDoesNotWaitOutAMismatchOfTLS(t *testing.T) {
	w := newWorld(t)
	secure := httptest.NewUnstartedServer(nil) // no call gets past its handshake
	secure.EnableHTTP2, secure.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()

	w.run("true", "--wait", "1h", "--endpoints", secure.Listener.Addr().String()).exits(exitFailure, "give --cacert or --tls")
	w.run("true", "--wait", "1h", "--endpoints", secure.Listener.Addr().String(), "--tls").exits(exitFailure, "the CA that signed")
	w.run("true", "--wait", "1h", "--tls").exits(exitFailure, "the server has no TLS")
}
