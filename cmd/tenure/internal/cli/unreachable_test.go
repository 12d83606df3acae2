package cli

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEveryCommandNamesAnUnreachableServerInOneLine(t *testing.T) {
	t.Parallel()
	// The port stays taken, so that no other test's server can come to answer on it.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w := &world{TB: t, dir: t.TempDir()}
	w.check(err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	w.addr = listener.Addr().String()
	w.check(os.WriteFile(filepath.Join(w.dir, "agent.yaml"), []byte("{kind: Agent, name: a}"), 0o600))

	lines := []string{
		"status", "status -w", "explain Job/x", "apply -f agent.yaml", "diff -f agent.yaml", "delete -f agent.yaml",
		"backup copy", "conflict list", "conflict list -w",
		"claim list", "claim list -w", "claim get Job/x", "claim describe Job/x", "claim check Job/x 1", "claim run Job/x --agent a -- true",
		"claim transfer Job/x --to a", "claim revoke Job/x", "claim cancel-preemption Job/x", "object report Job/x", "object forget Job/x",
		"member list", "member list -w", "member get a/b", "member evict a/b",
		"agent list", "agent get a", "agent apply a", "agent freeze a --duration 1m", "agent resume a", "agent delete a",
		"policy list", "policy get p", "policy activate p", "policy delete p",
	}
	want := regexp.MustCompile(`\Atenure: cannot (reach a server at|connect to) ` + regexp.QuoteMeta(w.addr) + ` .*--endpoints.*\n\z`)
	for _, line := range lines {
		out, err := w.command("tenure", strings.Fields(line)...).CombinedOutput()
		code := exitFailure
		if strings.HasPrefix(line, "diff") {
			code = 4
		}
		if exitCodeOf(err) != code || !want.Match(out) {
			t.Errorf("tenure %s: %v: %s", line, err, out)
		}
	}
	for _, cmd := range allCommands(newRoot("")) {
		tried := slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix("tenure "+line, cmd.CommandPath()) })
		if cmd.Flag("endpoints") != nil && cmd.Name() != "bridge" && !tried { // the bridge waits for its server
			t.Errorf("%s was not tried", cmd.CommandPath())
		}
	}
}
