// Package mutant builds Tenure without one of its safeguards, to show that the checks can fail.
package mutant

import (
	"cmp"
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
	// Test fails without a safeguard against a race that random faults seldom bring about.
	Test string

	file          string
	remove, leave string
	testDir       string // where Test is, if not beside file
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
		Name: "wait after a fence", file: keeper + "/fence.go", Breaks: check.StopBeforeStart,
		remove: "fencedFor, nextDue := k.fences.lastedFor(replica)", leave: "fencedFor, nextDue := api.MaxTTL, time.Duration(0)",
	},
	{
		Name: "client deadline", file: "agentclient/lease.go", Breaks: check.StopBeforeStart,
		remove: "return time.Duration(l.deadline.Load()) - time.Since(l.origin)", leave: "return l.ttl",
	},
}

const keeper = "server/internal/engine/keeper"

// OfLeases are the mutants that a test with one exact order of events must catch.
var OfLeases = []Mutant{
	{
		Name: "revision of a late leave", file: keeper + "/notes.go", Test: "TestALateLeaveCannotEndARenewedLease",
		remove: "\tmember.leaving = max(member.leaving, revision)\n",
	},
	{
		Name: "silence check at each retry", file: keeper + "/notes.go", Test: "TestAHeartbeatStopsALeaveThatIsBeingRetried",
		remove: "if !member.silent(n.clock.now()) {", leave: "if false {",
	},
	{
		Name: "count from being listed", file: keeper + "/notes.go", Test: "TestALateDetachCountsFromWhenItIsSeen",
		remove: "\t\t\t\tmember.heard = now\n",
	},
	{
		Name: "live record for an answer", file: keeper + "/heartbeat.go", Test: "TestAFencedReplicaAnswersOnlyOnceItIsLiveAgain",
		remove: "rules.MayAnswer(lease, snapshot.Replica(k.id), leaving)", leave: "lease.Lists(k.id) && lease.Revision > leaving",
	},
	{
		Name: "live record for a join", file: keeper + "/heartbeat.go", Test: "TestALateJoinCannotListAForgottenReplica",
		remove: "tx.Lease(uid), tx.Replica(k.id)", leave: "tx.Lease(uid), tx.Snapshot().Replica(k.id)",
	},
	{
		Name: "fresh snapshot for an answer", file: keeper + "/heartbeat.go", Test: "TestAStaleMirrorAnswersNoHeartbeat",
		remove: "k.store.SyncWithin(ctx, delay)", leave: "k.store.Snapshot(ctx)",
	},
	{
		Name: "no note of an evicted member", file: keeper + "/heartbeat.go", Test: "TestAnEvictedMembersHeartbeatsDoNotCount",
		remove: "noted := refusal == nil", leave: "noted := refusal == nil || snapshot.Live(uid)",
	},
	{
		Name: "fence guard", file: keeper + "/fence.go", Test: "TestALateRemovalSparesAReplicaThatIsLiveAgain",
		remove: "tx.Replica(replica.ID) == replica && ", leave: "tx.Snapshot().Replica(replica.ID) == replica && ",
	},
	{
		Name: "stopped clock", file: keeper + "/clock.go", Test: "TestAnOutageDoesNotCountTowardsATTL",
		remove: "if gap > confirmedFor {", leave: "if gap > time.Hour {",
	},
}

// Caught runs the mutant's test on it, and reports whether that fails.
func (m Mutant) Caught(t *testing.T) (output string, caught bool) {
	t.Helper()
	program := Build(t, "test", m.Overlay(t), "-c", "-vet=off", "./"+cmp.Or(m.testDir, filepath.Dir(m.file)))
	out, _ := exec.CommandContext(t.Context(), program, "-test.run=^"+m.Test+"$").CombinedOutput()
	return string(out), strings.Contains(string(out), "--- FAIL: "+m.Test)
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
