// Package mutant builds Tenure without one of its safeguards, to show that the checks can fail.
package mutant

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenure-cp/tenure/test/internal/check"
)

// root is the module's, as seen from a package directly below test/.
const root = "../.."

// Mutant is Tenure without one safeguard.
type Mutant struct {
	Name   string
	Breaks check.Guarantee

	file          string
	remove, leave string
}

// All are the mutants that both harnesses must catch.
var All = []Mutant{
	{
		Name: "revision guard", file: "store/tx.go", Breaks: check.OneHolder,
		remove: "\ttx.txn.Guard(read)\n",
	},
	{
		Name: "lease guard", file: "store/tx.go", Breaks: check.LiveHolder,
		remove: "\t\ttx.txn.Guard(row.Lease)\n\t\ttx.txn.Guard(row.Record)\n",
	},
	{
		Name: "client deadline", file: "agentclient/lease.go", Breaks: check.StopBeforeStart,
		remove: "return time.Duration(l.deadline.Load()) - time.Since(l.origin)", leave: "return l.ttl",
	},
}

// InLibrary reports whether the safeguard is the library's, and not the server's.
func (m Mutant) InLibrary() bool { return strings.HasPrefix(m.file, "agentclient/") }

// Overlay returns the flag that builds with a patched copy of the file, so the product needs no switch.
func (m Mutant) Overlay(t *testing.T) string {
	t.Helper()
	original, err := filepath.Abs(filepath.Join(root, m.file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(original)
	if err != nil {
		t.Fatal(err)
	}
	if n := strings.Count(string(source), m.remove); n != 1 {
		t.Fatalf("%s has this text %d times instead of once; change the mutant so that it removes the %s again:\n%s", m.file, n, m.Name, m.remove)
	}
	patched := writeTemp(t, "patched.go", []byte(strings.Replace(string(source), m.remove, m.leave, 1)))
	overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: patched}})
	if err != nil {
		t.Fatal(err)
	}
	return "-overlay=" + writeTemp(t, "overlay.json", overlay)
}

func writeTemp(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Build runs "go build" or "go test -c" in the module's root, and returns the program.
func Build(t *testing.T, command string, args ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	cmd := exec.CommandContext(t.Context(), "go", append([]string{command, "-o", program}, args...)...)
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return program
}
