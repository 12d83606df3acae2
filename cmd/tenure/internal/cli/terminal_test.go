package cli

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/creack/pty"
)

// shell starts an interactive shell on a terminal whose output goes to the file
// screen. It returns a function that types text and waits for a pattern to show.
func (w *world) shell() (enter func(text, pattern string)) {
	screen, err := os.Create(filepath.Join(w.dir, "screen"))
	w.check(err)
	cmd := w.command("sh", "-i")
	cmd.Env = append(cmd.Env, "ENV=", "HISTFILE=/dev/null", "TENURE_AGENT=jobs")
	terminal, err := pty.Start(cmd)
	w.check(err)
	go func() { _, _ = io.Copy(screen, terminal) }()
	w.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = terminal.Close()
		_ = screen.Close()
	})
	return func(text, pattern string) {
		w.Helper()
		_, err := terminal.WriteString(text)
		w.check(err)
		w.await("screen", pattern)
	}
}

// ask is a run that reads a line. What it prints differs from its own text, which the terminal echoes.
const ask = `tenure claim run Job/x -- sh -c 'echo asking-$((1+1)) >&2; read line; echo got-$line'`

const ctrlC, ctrlZ = "\x03", "\x1a"

func TestRunReadsTheTerminalAndGivesItBack(t *testing.T) {
	w := newWorld(t)
	// A script has no job control, so it can read again only if it is given the terminal back.
	w.check(os.WriteFile(filepath.Join(w.dir, "script"), []byte(ask+"\nread line; echo then-$line\n"), 0o600))
	enter := w.shell()
	enter("sh script\n", "asking-2")
	enter("one\n", "got-one")
	enter("two\n", "then-two")
}

func TestRunReadsTheTerminalInAPipeline(t *testing.T) {
	enter := newWorld(t).shell()
	enter(ask+" | tr a-z A-Z\n", "asking-2")
	enter("one\n", "GOT-ONE")
}

func TestRunInTheBackgroundWaitsForTheTerminal(t *testing.T) {
	enter := newWorld(t).shell()
	enter(ask+" &\n", "asking-2")
	enter("echo shell-$((1+2))\n", "shell-3")
	enter("fg\none\n", "got-one")
}

func TestRunEndsOnCtrlC(t *testing.T) {
	w := newWorld(t)
	enter := w.shell()
	enter(ask+"; echo code-$?\n", "asking-2")
	enter(ctrlC, "code-130")
	w.awaitMembers(0)
}

func TestRunCannotBeSuspended(t *testing.T) {
	for name, command := range map[string]string{"alone": ask, "redirected": ask + " >out; cat out"} {
		t.Run(name, func(t *testing.T) {
			enter := newWorld(t).shell()
			enter(command+"\n", "asking-2")
			enter(ctrlZ, `\^Z`)
			enter("one\n", "got-one")
		})
	}
}

func TestAWaitingRunSaysWhomItWaitsForAndItsPlace(t *testing.T) {
	w := newWorld(t)
	enter := w.shell()
	enter("tenure claim run Job/x --agent first -- sh -c 'echo holding-$((1+1)); until [ -e done ]; do sleep 0.05; done' </dev/null &\n", "holding-2")
	enter("tenure claim run Job/x --wait 1m -- true </dev/null &\n", `held by agent "first" \(member .*\); you are number 1 in its queue`)
	enter("tenure claim run Job/x --wait 1m -- true </dev/null &\n", "you are number 2 in its queue")
	enter("tenure claim describe Job/x\n", `Queue:?\s+AGENT +MEMBER +PRIORITY +WANTS\s+jobs .* the object\s+jobs `)
	enter("touch done; wait; echo all-$((1+2))\n", "all-3")
}
