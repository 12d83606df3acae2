package cli

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

// stubborn returns a script that ignores SIGTERM, starts children that do too,
// and writes all of their IDs to the file pids. Then it runs rest.
func stubborn(rest string) string {
	script := `trap '' TERM; sleep 300 & pids="$$ $!"; pids="$pids $(sleep 300 >/dev/null & echo $!)"; `
	if runtime.GOOS == "linux" {
		script += `pids="$pids $(setsid sleep 300 >/dev/null & echo $!)"; `
	}
	return script + `echo $pids >pids; ` + rest
}

// successor is a script that fails if any process in the file pids is running.
const successor = `for pid in $(cat pids); do if kill -0 $pid 2>/dev/null; then echo $pid runs on; exit 9; fi; done; echo alone`

// pids waits for the file that [stubborn] writes.
func (w *world) pids() (pids []int) {
	for field := range strings.FieldsSeq(w.await("pids", `\n`)) {
		pid, err := strconv.Atoi(field)
		w.check(err)
		pids = append(pids, pid)
	}
	return pids
}

func (w *world) awaitEnd(pids []int) {
	w.Helper()
	for _, pid := range pids {
		if !w.eventually(func() bool { return syscall.Kill(pid, 0) != nil }) {
			w.Fatalf("process %d runs on", pid)
		}
	}
}

func (w *world) awaitMembers(count int) {
	w.Helper()
	if !w.eventually(func() bool { return len(w.members()) == count }) {
		w.Fatalf("members are %v, want %d", w.members(), count)
	}
}

func TestRunPassesSignalsOn(t *testing.T) {
	w := newWorld(t)
	signals := map[string]syscall.Signal{
		"INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "TERM": syscall.SIGTERM, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2,
		"ABRT": syscall.SIGABRT, "ALRM": syscall.SIGALRM, "WINCH": syscall.SIGWINCH, "CONT": syscall.SIGCONT,
	}
	if runtime.GOOS == "linux" {
		signals["37"] = 37 // the real-time signal that stops systemd
	}
	for name, sig := range signals {
		// The handler looks at the claim, which must last for as long as the command does.
		p := w.run(fmt.Sprintf(`trap 'tenure claim get Job/x; exit 42' %[1]s; echo >%[1]s; while :; do sleep 1 & wait; done`, name))
		w.await(name, `\n`)
		w.check(p.Signal(sig))
		p.exits(42, "HELD")
	}

	p := w.run(`echo >ready; exec sleep 300`)
	w.await("ready", `\n`)
	w.check(p.Signal(syscall.SIGTERM))
	p.exits(128+int(syscall.SIGTERM), "")
	if claim := w.claim(); claim.GetState() != tenurev1.Claim_FREE || len(w.members()) != 0 {
		t.Errorf("left behind %v and %v", claim, w.members())
	}
}

func TestRunsOfOneAgentExcludeEachOther(t *testing.T) {
	w := newWorld(t)
	first := w.run(`echo $TENURE_TOKEN >first; until [ -e done ]; do sleep 0.05; done`)
	token := strings.TrimSpace(w.await("first", `\n`))
	held := w.claim()
	if token != strconv.FormatInt(held.GetToken(), 10) {
		t.Errorf("TENURE_TOKEN is %s, and the claim is %v", token, held)
	}

	w.run(`echo ran`).exits(exitRefused, held.GetMemberName())
	w.run(`echo ran`, "--wait", "200ms").exits(exitRefused, held.GetMemberName())

	interrupted := w.run(`echo ran`, "--wait", "1h")
	w.awaitMembers(2)
	w.check(interrupted.Signal(syscall.SIGINT))
	interrupted.exits(128+int(syscall.SIGINT), "")
	w.awaitMembers(1)

	second := w.run(`[ $TENURE_TOKEN -gt $(cat first) ] && echo rose`, "--wait", "1h")
	w.awaitMembers(2)
	w.check(second.Signal(syscall.SIGWINCH)) // neither is a reason to give up
	w.check(second.Signal(syscall.SIGCONT))
	w.check(w.command("touch", "done").Run())
	first.exits(0, "")
	second.exits(0, "rose")
}

func TestRunEndsLeftoversBeforeItReleases(t *testing.T) {
	w := newWorld(t)
	first := w.run(stubborn(`until [ -e done ]; do sleep 0.05; done; exit 7`))
	w.pids()
	second := w.run(successor, "--wait", "1m")
	w.awaitMembers(2)
	w.check(w.command("touch", "done").Run())
	first.exits(7, "")
	second.exits(0, "alone")
}

func TestRunStopsEverythingBeforeTheNextHolderStarts(t *testing.T) {
	for name, test := range map[string]struct {
		fault func(p *process, proxy *servertest.Proxy) error
		code  int
		text  string
	}{
		"the network drops all traffic": {
			func(_ *process, proxy *servertest.Proxy) error { proxy.Drop(); return nil }, exitFailure, "lost the claim on Job/x",
		},
		"tenure is killed": {
			func(p *process, _ *servertest.Proxy) error { return p.Kill() }, -1, "",
		},
		"tenure's process group is killed": {
			func(p *process, _ *servertest.Proxy) error { return syscall.Kill(-p.Pid, syscall.SIGKILL) }, -1, "",
		},
		"tenure is frozen": {
			func(p *process, _ *servertest.Proxy) error { return p.Signal(syscall.SIGSTOP) }, exitFailure, "tenure was frozen",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			proxy := servertest.NewProxy(t, w.addr)
			first := w.run(stubborn("wait"), "--ttl", "5s", "--endpoints", proxy.Addr())
			w.pids()
			second := w.run(successor, "--wait", "1m")
			w.check(test.fault(first, proxy))
			second.exits(0, "alone")
			_ = first.Signal(syscall.SIGCONT) // in case it is frozen
			first.exits(test.code, test.text)
		})
	}
}

func TestRunStopsTheCommandWhenItsMemberIsDeregistered(t *testing.T) {
	w := newWorld(t)
	p := w.run(stubborn("wait"), "--ttl", "5s")
	pids := w.pids()
	_, err := tenurev1.NewMemberServiceClient(w.client.Conn()).Deregister(t.Context(), &tenurev1.DeregisterRequest{MemberUid: w.claim().GetMemberUid()})
	w.check(err)
	p.exits(exitFailure, "lost the claim on Job/x")
	w.awaitEnd(pids)
}

func TestRunKillsTheCommandWhenItsGuardIsKilled(t *testing.T) {
	w := newWorld(t)
	// Asking the server takes long enough for the guard to have told tenure the command's ID.
	p := w.run(`sleep 300 & tenure claim get Job/x; echo $PPID >pids; wait`)
	w.check(syscall.Kill(w.pids()[0], syscall.SIGKILL))
	// The output ends only once sleep, which shares it, has ended too.
	p.exits(exitFailure, "its guard process ended")
}

func TestRunStopsEverythingAndReleasesOnADrain(t *testing.T) {
	for name, cause := range map[string]string{
		"revoke":   "tenure claim revoke Job/x --wait 1m && " + successor,
		"transfer": "tenure agent apply next && tenure claim transfer Job/x --to next --wait 1m && " + successor,
		"preempt":  "tenure claim run Job/x --agent next --priority 2 --preempt -- sh -c '" + successor + "'",
		"freeze":   "tenure agent freeze jobs --duration 1h && tenure claim run Job/x --agent next --wait 1m -- sh -c '" + successor + "'",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			// A drain lasts for at least the TTL, so only a release lets the claim pass on.
			holder := w.run(stubborn("wait"), "--ttl", "1h", "--priority", "1", "--grace", "100ms")
			w.pids()
			w.run("echo ran", "--priority", "1", "--preempt").exits(exitRefused, "jobs")
			if out, err := w.command("sh", "-c", cause).CombinedOutput(); err != nil || !strings.Contains(string(out), "alone") {
				t.Errorf("%v: %s", err, out)
			}
			holder.exits(exitFailure, "lost the claim on Job/x")
		})
	}
}

func TestRunWaitsOutTheDrainThatItsPreemptionBegan(t *testing.T) {
	w := newWorld(t)
	holder := w.run(`echo >ready; exec sleep 300`, "--ttl", "10s")
	w.await("ready", `\n`)
	w.check(holder.Kill())
	// Nobody releases, so the drain outlasts the time that any one answer may take.
	w.run("echo ran", "--priority", "1", "--preempt", "--timeout", "3s").exits(0, "ran")
}
