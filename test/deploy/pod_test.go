package deploy

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// process is a pod's container, run in the kubelet's stead.
type process struct {
	release
	pod   *corev1.Pod
	addrs map[string]string // by the name of the container's port
	log   string            // the path of its output
	stop  func()
}

var listenFlag = regexp.MustCompile(`^--(\w+)-listen=:(\d+)$`)

// start runs a workload's pod until its probes pass. Its files go under root, its ports to
// loopback, and its calls of the Service to server. A kubeconfig stands in for its service account.
func (r release) start(workload, root string, server *process) *process {
	r.t.Helper()
	p := r.launch(r.createPod(workload), root, server.routes(), map[string]string{})
	p.awaitProbes()
	return p
}

// launch does not wait for the pod. The ports that addrs does not name go to free ones.
func (r release) launch(pod *corev1.Pod, root string, routes []string, addrs map[string]string) *process {
	r.t.Helper()
	p := &process{release: r, pod: pod, addrs: addrs, log: filepath.Join(r.t.TempDir(), "log")}
	container := p.pod.Spec.Containers[0]
	rewrites := slices.Concat([]string{"$$", "$"}, p.mount(root), routes)
	var args []string
	listeners := map[string]string{} // by the port's number
	for _, arg := range container.Args {
		if m := listenFlag.FindStringSubmatch(arg); m != nil {
			arg, listeners[m[2]] = "--"+m[1]+"-listen="+cmp.Or(addrs[m[1]], "127.0.0.1:0"), m[1]
		}
		args = append(args, strings.NewReplacer(rewrites...).Replace(arg))
	}

	log, err := os.Create(p.log)
	must(r.t, err)
	defer log.Close()
	cmd := command(tenure, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = root, log, log
	cmd.Env = append(cmd.Env, "KUBECONFIG="+p.ownKubeconfig())
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef.FieldPath == "metadata.name" {
			cmd.Env = append(cmd.Env, variable.Name+"="+pod.Name)
		}
	}
	must(r.t, cmd.Start())
	p.stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // It fails only if the process has ended.
		_ = cmd.Wait()         // It reports the kill.
	})
	r.t.Cleanup(func() {
		if p.stop(); r.t.Failed() {
			said, _ := os.ReadFile(log.Name())
			r.t.Logf("%s said:\n%s", cmd, said)
		}
	})
	for _, port := range container.Ports {
		if listeners[fmt.Sprint(port.ContainerPort)] != port.Name {
			r.t.Fatalf("no argument opens the %s port, %d", port.Name, port.ContainerPort)
		}
	}
	return p
}

func (p *process) awaitProbes() {
	p.t.Helper()
	container := p.pod.Spec.Containers[0]
	for _, port := range container.Ports {
		if p.addrs[port.Name] != "" {
			continue
		}
		logged := regexp.MustCompile(`\b` + port.Name + `=(127\.0\.0\.1:\d+)\s`)
		eventually(p.t, func() error {
			said, _ := os.ReadFile(p.log)
			m := logged.FindSubmatch(said)
			if m == nil {
				return fmt.Errorf("nothing listens on port %d", port.ContainerPort)
			}
			p.addrs[port.Name] = string(m[1])
			return nil
		})
	}
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		eventually(p.t, func() error { return errOf(p.probe(probe)) })
	}
}

func (p *process) ownKubeconfig() string {
	if mounted := p.pod.Spec.AutomountServiceAccountToken; mounted != nil && !*mounted {
		return os.DevNull
	}
	return p.kubeconfig(p.pod.Spec.ServiceAccountName)
}

// mount fills the volumes, and returns each mount's path with the one that stands in for it.
func (p *process) mount(root string) (rewrites []string) {
	for _, mount := range p.pod.Spec.Containers[0].VolumeMounts {
		dir := filepath.Join(root, mount.MountPath)
		rewrites = append(rewrites, "="+mount.MountPath, "="+dir)
		volume := p.pod.Spec.Volumes[slices.IndexFunc(p.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			for name, content := range p.project(source) {
				path := filepath.Join(dir, name)
				must(p.t, os.MkdirAll(filepath.Dir(path), 0o700))
				must(p.t, os.WriteFile(path, []byte(content), 0o600))
			}
		}
	}
	return rewrites
}

func (p *process) project(source corev1.VolumeProjection) map[string]string {
	files := map[string]string{}
	switch {
	case source.Secret != nil:
		for _, item := range source.Secret.Items {
			files[item.Path] = p.secret(source.Secret.Name, item.Key)
		}
	case source.ServiceAccountToken != nil:
		files[source.ServiceAccountToken.Path] = p.token(p.pod.Spec.ServiceAccountName, source.ServiceAccountToken.Audience)
	default:
		config, err := p.admin.CoreV1().ConfigMaps(p.namespace).Get(p.t.Context(), source.ConfigMap.Name, metav1.GetOptions{})
		must(p.t, err)
		for name, content := range config.Data {
			files[name] = strings.Replace(content, "\nkubernetes:\n", fmt.Sprintf("\nkubernetes:\n  kubeconfig: %q\n", p.ownKubeconfig()), 1)
		}
	}
	return files
}

// routes returns each address of the Service with the one that it leads to.
func (p *process) routes() (rewrites []string) {
	if p == nil {
		return nil
	}
	service, err := p.admin.CoreV1().Services(p.namespace).Get(p.t.Context(), "tenure", metav1.GetOptions{})
	must(p.t, err)
	if !labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(p.pod.Labels)) {
		p.t.Fatal("the Service does not select the server")
	}
	for _, port := range service.Spec.Ports {
		rewrites = append(rewrites, fmt.Sprintf("%s:%d", p.host(), port.Port), p.addrs[port.TargetPort.StrVal])
	}
	return rewrites
}

// probe, like the kubelet, shows no credentials and checks no certificate.
func (p *process) probe(probe *corev1.Probe) (string, error) {
	url := strings.ToLower(string(probe.HTTPGet.Scheme)) + "://" + p.addrs[probe.HTTPGet.Port.StrVal] + probe.HTTPGet.Path
	return get(url, "", &tls.Config{InsecureSkipVerify: true})
}

func get(url, token string, config *tls.Config) (string, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
