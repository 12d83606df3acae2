package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/tenure-cp/tenure/test/kubetest"
)

// fightWorld is a cluster, with no Tenure server.
type fightWorld struct {
	world
	kubeconfig string
	admin      *kubernetes.Clientset
}

func newFightWorld(t testing.TB) *fightWorld {
	w := &fightWorld{world: world{TB: t}, kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	cluster, err := kubetest.Start(t.Context(), kubetest.Config{})
	w.check(err)
	t.Cleanup(cluster.Stop)
	w.check(cluster.WriteKubeconfig(w.kubeconfig, ""))
	config := cluster.RESTConfig()
	config.ContentType = runtime.ContentTypeProtobuf
	w.admin = kubernetes.NewForConfigOrDie(config)
	return w
}

func (w *fightWorld) command(args ...string) *exec.Cmd {
	return exec.CommandContext(w.Context(), "tenure", append([]string{"fights", "--kubeconfig", w.kubeconfig}, args...)...)
}

// watch starts fights over a ConfigMap and a Secret, and interrupts the command once it has printed both.
func (w *fightWorld) watch(name string, args ...string) (stdout, all string, code int) {
	core, about := w.admin.CoreV1(), metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "web"}}
	_, err := core.ConfigMaps("default").Create(w.Context(), &corev1.ConfigMap{ObjectMeta: about}, metav1.CreateOptions{})
	w.check(err)
	_, err = core.Secrets("default").Create(w.Context(), &corev1.Secret{ObjectMeta: about}, metav1.CreateOptions{})
	w.check(err)

	reader, writer := io.Pipe()
	defer reader.Close()
	var data strings.Builder
	cmd := w.command(append(args, "--resources", "configmaps,secrets", "--for", "2m")...)
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&data, writer), writer
	w.check(cmd.Start())
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome.
		writer.Close()
	}()
	rows := 0
	for lines := bufio.NewScanner(reader); lines.Scan(); all += lines.Text() + "\n" {
		if strings.HasPrefix(lines.Text(), "tenure: watching") {
			w.fight(name)
		} else if strings.HasPrefix(lines.Text(), "default ") {
			if rows++; rows == 2 {
				w.check(cmd.Process.Signal(os.Interrupt))
			}
		}
	}
	return data.String(), all, cmd.ProcessState.ExitCode()
}

func (w *fightWorld) fight(name string) {
	for i := range 5 {
		core, options := w.admin.CoreV1(), metav1.PatchOptions{FieldManager: []string{"east", "west"}[i%2]}
		_, err := core.ConfigMaps("default").Patch(w.Context(), name, types.MergePatchType,
			fmt.Appendf(nil, `{"data":{"mode":"\u001b[2J\u202e%d","z":"%[1]d"}}`, i%2), options)
		w.check(err)
		_, err = core.Secrets("default").Patch(w.Context(), name, types.MergePatchType,
			fmt.Appendf(nil, `{"metadata":{"annotations":{"copy":"hunter%d"}},"stringData":{"key":"hunter%[1]d"}}`, i%2), options)
		w.check(err)
	}
}

func TestFights(t *testing.T) {
	t.Parallel()
	w := newFightWorld(t)
	leaks := regexp.MustCompile("hunter|aHVudGVy|[\x1b\u202e]")

	table, all, code := w.watch("one")
	for _, want := range []string{
		`^NAMESPACE +OBJECT +FIELD +WRITERS +REVERSALS +VALUES\n`, `default +ConfigMap/one +data.mode +east, west +3 +\\x1b\[2J\\u202e0, `,
		`default +Secret/one +data.key +east, west +3 +\(hidden\)\n`, `Fights among \d+ objects in \w+: 2\n`, `With it: +data.z\n`, `To end it: +Leave the field to one of its writers \(east, west\)`,
	} {
		if !regexp.MustCompile(want).MatchString(table) || leaks.MatchString(all) || code != 0 {
			t.Errorf("want %s, no secret and no control character, and exit code 0; got %d and\n%s", want, code, all)
		}
	}

	text, all, code := w.watch("two", "-o", "json", "--exit-code", "-n", "other", "-A")
	var document struct {
		Fights []struct {
			Object    struct{ Kind, Namespace, Name string }
			Field     string
			Writers   []string
			Reversals int
		}
	}
	w.check(json.Unmarshal([]byte(text), &document))
	const want = "[{{ConfigMap default two} data.mode [east west] 3} {{Secret default two} data.key [east west] 3}]"
	if fmt.Sprint(document.Fights) != want || leaks.MatchString(all) || code != exitRefused {
		t.Errorf("got exit code %d and\n%s", code, all)
	}

	for args, want := range map[string]string{
		"--for 1ms --exit-code":         "0 No fights among",
		"--for 1ms --exit-code -o json": `0 "fights": [],`,
		"--resources deploymnets":       `2 "deploymnets": the cluster has no such resource`,
		"--for 1ms -n nowhere":          "0 No objects were found",
		"--for -1s":                     "2 --for is -1s",
		"-l a=(":                        "2 --selector",
		"-n a/b":                        "2 --namespace",
		"-o yaml":                       "2 use table or json",
		"--context nowhere":             `2 "nowhere"`,
	} {
		cmd := w.command(strings.Fields(args)...)
		out, _ := cmd.CombinedOutput()
		if code, text, _ := strings.Cut(want, " "); fmt.Sprint(cmd.ProcessState.ExitCode()) != code || !strings.Contains(string(out), text) {
			t.Errorf("%s: got %s and %q, want %q", args, cmd.ProcessState, out, want)
		}
	}
}

// BenchmarkFightsMemory reports the peak memory of a watch over b.N Deployments, of which a tenth then change.
func BenchmarkFightsMemory(b *testing.B) {
	w := newFightWorld(b)
	deployments := w.admin.AppsV1().Deployments("default")
	var model appsv1.Deployment
	w.check(yaml.Unmarshal([]byte(`{metadata: {labels: {app: web, team: shop}, annotations: {note: made for a benchmark}},
 spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "app:1",
 ports: [{containerPort: 80}], env: [{name: A, value: a}, {name: B, value: b}, {name: C, value: c}],
 resources: {limits: {cpu: "1", memory: 1Gi}}, readinessProbe: {httpGet: {path: /, port: 80}}}]}}}}`), &model))
	each := func(n int, write func(ctx context.Context, name string) error) {
		g, ctx := errgroup.WithContext(b.Context())
		g.SetLimit(16)
		for i := range n {
			g.Go(func() error { return write(ctx, fmt.Sprint("deployment-", i)) })
		}
		w.check(g.Wait())
	}
	each(b.N, func(ctx context.Context, name string) error {
		d := model.DeepCopy()
		d.Name = name
		_, err := deployments.Create(ctx, d, metav1.CreateOptions{})
		return err
	})

	cmd := w.command("--for", "0")
	stderr, err := cmd.StderrPipe()
	w.check(err)
	w.check(cmd.Start())
	lines := bufio.NewScanner(stderr)
	for !strings.Contains(lines.Text(), "watching") {
		if !lines.Scan() {
			b.Fatal("it ended with ", cmd.Wait())
		}
	}
	each(b.N/10, func(ctx context.Context, name string) error {
		_, err := deployments.Patch(ctx, name, types.MergePatchType, []byte(`{"spec":{"replicas":2,"paused":true}}`), metav1.PatchOptions{})
		return err
	})
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	w.check(err)
	w.check(cmd.Process.Signal(syscall.SIGTERM))
	w.check(cmd.Wait())
	var kib float64
	_, err = fmt.Sscan(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(status))[1], &kib)
	w.check(err)
	b.ReportMetric(kib/1024, "peak-MiB")
}
