package cli

import (
	"syscall"
	"testing"

	"github.com/tenure-cp/tenure/server/servertest"
)

// sh runs a script that must succeed.
func (w *world) sh(script string) {
	w.Helper()
	if out, err := w.command("sh", "-c", script).CombinedOutput(); err != nil {
		w.Fatalf("%s: %v: %s", script, err, out)
	}
}

// slowToStop is a script that needs longer than a TTL of 4 s to finish after SIGTERM.
const slowToStop = `trap 'sleep 5; echo finished >result; exit' TERM; echo >ready; while :; do sleep 1 & wait; done`

func TestRunGivesTheCommandTheDrainsTime(t *testing.T) {
	for name, test := range map[string]struct{ script, cause string }{
		"transfer":   {slowToStop, "tenure agent apply next && tenure claim transfer Job/x --to next"},
		"revocation": {slowToStop, "tenure claim revoke Job/x"},
		"preemption": {slowToStop, "tenure claim run Job/x --agent next --priority 1 --preempt -- test -e result"},
		"pause":      {slowToStop, "tenure agent freeze jobs --duration 1h"},
		"the work is done by a child of a shell that ends at once": {"(" + slowToStop + ") & wait", "tenure claim revoke Job/x"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			holder := w.run(test.script, "--ttl", "4s")
			w.await("ready", `\n`)
			w.sh(test.cause)
			w.run("cat result", "--agent", "next", "--wait", "1m").exits(0, "finished")
			holder.exits(exitFailure, "is being handed over")
		})
	}
}

func TestRunKillsTheCommandBeforeADrainPassesTheClaimOn(t *testing.T) {
	type scene struct {
		*world
		holder *process
		proxy  *servertest.Proxy
	}
	for name, test := range map[string]struct {
		drainTimeout string
		meanwhile    func(scene)
		code         int
	}{
		"the drain runs out": {"6s", func(scene) {}, exitFailure},
		"the agent's timeout is raised too late": {
			"6s", func(s scene) { s.sh("tenure agent apply jobs --drain-timeout 1h") }, exitFailure,
		},
		"a pause with a shorter timeout follows": {
			"1h", func(s scene) {
				s.sh("tenure agent apply jobs --drain-timeout 1s && tenure agent freeze jobs --duration 1h")
			}, exitFailure,
		},
		"the network drops all traffic": {"1h", func(s scene) { s.proxy.Drop() }, exitFailure},
		"the member is evicted":         {"1h", func(s scene) { s.sh("tenure member evict jobs/" + s.claim().GetMemberName()) }, exitFailure},
		"tenure is frozen":              {"1h", func(s scene) { s.check(s.holder.Signal(syscall.SIGSTOP)) }, exitFailure},
		"tenure is killed":              {"1h", func(s scene) { s.check(s.holder.Kill()) }, -1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			proxy := servertest.NewProxy(t, w.addr)
			w.sh("tenure agent apply jobs --drain-timeout " + test.drainTimeout)
			holder := w.run(stubborn(`trap 'echo >asked' TERM; echo >ready; while :; do wait; done`), "--ttl", "5s", "--endpoints", proxy.Addr())
			w.await("ready", `\n`)
			next := w.run(successor, "--agent", "next", "--wait", "1m")
			w.sh("tenure claim revoke Job/x")
			w.await("asked", `\n`)
			test.meanwhile(scene{w, holder, proxy})
			next.exits(0, "alone")
			_ = holder.Signal(syscall.SIGCONT) // in case it is frozen
			holder.exits(test.code, "")
		})
	}
}
