package bridgecmd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/kubeconfig"
)

// twoContexts writes a kubeconfig whose clusters nobody connects to.
func twoContexts(t *testing.T, host string) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	err := os.WriteFile(path, []byte(`
current-context: one
contexts: [{name: one, context: {cluster: one}}, {name: two, context: {cluster: two}}]
clusters: [{name: one, cluster: {server: "http://one.`+host+`"}}, {name: two, cluster: {server: "http://two.`+host+`"}}]`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBridgeReadsKubeconfigAsKubectlDoes(t *testing.T) {
	t.Setenv("KUBECONFIG", twoContexts(t, "variable.invalid"))
	flag := twoContexts(t, "flag.invalid")
	for _, c := range []struct{ path, context, want string }{
		{"", "", "http://one.variable.invalid"}, {"", "two", "http://two.variable.invalid"}, {flag, "", "http://one.flag.invalid"},
	} {
		var flags kubeconfig.Flags
		cmd := &cobra.Command{}
		flags.Add(cmd)
		if err := cmd.ParseFlags([]string{"--kubeconfig", c.path, "--context", c.context}); err != nil {
			t.Fatal(err)
		}
		if config, err := flags.Load("test"); err != nil || config.Host != c.want {
			t.Errorf("%q and %q gave %v, %v; want %s", c.path, c.context, config, err, c.want)
		}
	}
}

func TestBridgeRefusesBadFlagsByName(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	good := "--resources services --kubeconfig " + twoContexts(t, "invalid")
	for args, want := range map[string]string{
		"":                                     "give --resources, --kopf-peering or --leases",
		"--resources services":                 "no Kubernetes cluster is configured",
		"--resources services --kubeconfig no": "stat no",
		good + " --context three":              `"three"`,
		good + " --resources apps/v1":          `"apps/v1" is not a resource`,
		good + " --resources services.v1":      "--resources names services twice",
		good + " --ignore-key a/b/c":           `--ignore-key "a/b/c"`,
		good + " --agent A":                    "--agent",
		good + " --ttl 1s":                     "--ttl",
		good + " --lease-ttl 1s":               "--lease-ttl",
		good + " --kopf-peering x":             "--kopf-peering",
		good + " --leases x":                   "--leases",
	} {
		cmd := New()
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetArgs(strings.Fields("--http-listen none " + args)) // so that none could start
		if err := cmd.Execute(); err == nil || command.ExitCode(err) != command.ExitUsage || !strings.Contains(err.Error(), want) {
			t.Errorf("bridge %s: %v, want a usage error with %q", args, err, want)
		}
	}
}
