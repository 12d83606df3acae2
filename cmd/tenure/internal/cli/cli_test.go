package cli

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/objectarg"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/runcmd"
	"github.com/tenure-cp/tenure/server"
)

// TestMain puts this test binary on the PATH as "tenure".
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"tenure": func() { os.Exit(Main("")) }})
}

// noRaceSleep spares each tenure process the second that the race detector waits at exit.
const noRaceSleep = "GORACE=atexit_sleep_ms=0"

// TestScripts runs testdata/*.txtar. Beside testscript's own commands they have:
//
//	server                  start a server, and point TENURE_ENDPOINTS at it
//	down, up                stop the server, and start it again
//	hold AGENT COUNT KIND   have a member of AGENT hold KIND/0 and up
//	report NAME...          report that Job/NAME exists in the namespace prod
//	reportmany COUNT        the same for Job/0 and up
//	preempt AGENT KIND NAME have a new member of AGENT ask once to preempt the object
//	exits CODE ARG...       run tenure, and expect the exit code
//	await FILE REGEXP       wait until the file matches
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, noRaceSleep)
			env.Values[worldKey{}] = &world{TB: env.T().(testing.TB)}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"server": func(ts *testscript.TestScript, _ bool, _ []string) {
				ts.Setenv("TENURE_ENDPOINTS", worldOf(ts).serve().addr)
			},
			"down": func(ts *testscript.TestScript, _ bool, _ []string) { worldOf(ts).server.Stop() },
			"up":   func(ts *testscript.TestScript, _ bool, _ []string) { worldOf(ts).server.Restart() },
			"hold": func(ts *testscript.TestScript, _ bool, args []string) {
				count, err := strconv.Atoi(args[1])
				ts.Check(err)
				worldOf(ts).hold(args[0], args[2], count)
			},
			"report": func(ts *testscript.TestScript, _ bool, args []string) { worldOf(ts).report(args) },
			"reportmany": func(ts *testscript.TestScript, _ bool, args []string) {
				count, err := strconv.Atoi(args[0])
				ts.Check(err)
				worldOf(ts).reportMany(count)
			},
			"preempt": func(ts *testscript.TestScript, _ bool, args []string) { worldOf(ts).preempt(args[0], args[1], args[2]) },
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if got := strconv.Itoa(exitCodeOf(ts.Exec("tenure", args[1:]...))); got != args[0] {
					ts.Fatalf("exit code %s, want %s", got, args[0])
				}
			},
			"await": func(ts *testscript.TestScript, _ bool, args []string) {
				worldOf(ts).await(ts.MkAbs(args[0]), args[1])
			},
		},
	})
}

type worldKey struct{}

func worldOf(ts *testscript.TestScript) *world { return ts.Value(worldKey{}).(*world) }

func allCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		all = append(all, allCommands(sub)...)
	}
	return all
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	invocation := regexp.MustCompile(`(?m)^  tenure ([^|>\n]*)`)
	for _, cmd := range allCommands(newRoot("")) {
		if !strings.Contains(cmd.Example, "tenure ") {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, example := range invocation.FindAllStringSubmatch(cmd.Example, -1) {
			found, rest, err := newRoot("").Find(strings.Fields(example[1]))
			if err == nil {
				err = found.ParseFlags(rest)
			}
			if err != nil || found.HasSubCommands() {
				t.Errorf("%s: example %q names no command or does not parse: %v", cmd.CommandPath(), example[0], err)
			}
		}
	}
}

func TestEveryFlagIsDocumentedAndHasAVariableOfItsOwn(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/reference/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, cmd := range allCommands(newRoot("")) {
		if strings.HasPrefix(cmd.CommandPath(), "tenure completion") {
			continue
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if slices.Contains([]string{runcmd.TokenVariable, runcmd.SlotVariable}, command.VariableFor(flag.Name)) {
				t.Errorf("%s --%s would be set by an enclosing claim run", cmd.CommandPath(), flag.Name)
			}
			if !strings.Contains(string(manual), fmt.Sprintf("`--%s`", flag.Name)) {
				t.Errorf("docs/reference/cli.md lacks %s --%s", cmd.CommandPath(), flag.Name)
			}
		})
	}
}

func TestObjectArguments(t *testing.T) {
	for argument, want := range map[string]api.Object{
		"ConfigMap/web":                    {Kind: "ConfigMap", Name: "web"},
		"Ingress.networking.k8s.io/a.b":    {Kind: "Ingress", Group: "networking.k8s.io", Name: "a.b"},
		"File//etc/a.conf":                 {Kind: "File", Name: "/etc/a.conf"},
		"Role.rbac/system:node/100%@there": {Kind: "Role", Group: "rbac", Name: "system:node/100%@there"},
	} {
		got, err := new(objectarg.Flags).Parse([]string{argument})
		if err != nil || got != want || objectarg.Format(got) != argument {
			t.Errorf("parse(%q) = %#v, %v; want %#v, which prints the same", argument, got, err, want)
		}
	}
}

func TestMemberNamesAreValidAndDiffer(t *testing.T) {
	var names []string
	for _, host := range []string{"web-1", "web-1", "", " odd\x00host", strings.Repeat("é", 200)} {
		name := command.MemberName(host)
		if err := api.ValidateText("name", name, api.MaxNameBytes); err != nil || slices.Contains(names, name) {
			t.Errorf("memberName(%q) = %q after %q: %v", host, name, names, err)
		}
		names = append(names, name)
	}
}

func TestVersionCanBeOverridden(t *testing.T) {
	var out strings.Builder
	root := newRoot("v1.2.3")
	root.SetOut(&out)
	root.SetArgs([]string{"version"})
	if err := root.Execute(); err != nil || !strings.HasPrefix(out.String(), "tenure v1.2.3 go") {
		t.Errorf("version printed %q, %v", out.String(), err)
	}
}

func TestCommandsLookForAServerWhereServeListens(t *testing.T) {
	status, _, err := newRoot("").Find([]string{"status"})
	if err != nil {
		t.Fatal(err)
	}
	if got, want := status.Flag("endpoints").DefValue, "["+server.DefaultGRPCListen+"]"; got != want {
		t.Errorf("--endpoints defaults to %s, want %s", got, want)
	}
}
