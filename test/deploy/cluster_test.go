package deploy

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenure-cp/tenure/store/embedded"
	"github.com/tenure-cp/tenure/test/freeport"
)

func freeAddr(t *testing.T) string {
	addr, err := freeport.Addr()
	must(t, err)
	return addr
}

// nodePods returns the StatefulSet's pods, and for each the address of the one peer Service that leads to it.
func (r release) nodePods() (pods []*corev1.Pod, peers []string) {
	r.t.Helper()
	set, err := admin.AppsV1().StatefulSets(r.namespace).Get(r.t.Context(), "tenure", metav1.GetOptions{})
	must(r.t, err)
	services, err := admin.CoreV1().Services(r.namespace).List(r.t.Context(), metav1.ListOptions{})
	must(r.t, err)
	for i := range *set.Spec.Replicas {
		pod := r.createNamedPod("tenure", fmt.Sprint("tenure-", i))
		pods = append(pods, pod)
		for _, service := range services.Items {
			spec := service.Spec
			if spec.PublishNotReadyAddresses && spec.Ports[0].TargetPort.StrVal == "peer" && labels.SelectorFromSet(spec.Selector).Matches(labels.Set(pod.Labels)) {
				peers = append(peers, fmt.Sprintf("%s.%s.svc:%d", service.Name, r.namespace, spec.Ports[0].Port))
			}
		}
	}
	if len(pods) != 3 || len(peers) != 3 {
		r.t.Fatalf("%d pods are reached at %q, want 3 with a Service each", len(pods), peers)
	}
	return pods, peers
}

func TestThreeReplicasAreSecuredAndSpread(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	if notes := r.install("server: {replicas: 3}"); strings.Contains(notes, "delete pod") {
		t.Errorf("a new release needs no further step, but is told:\n%s", notes)
	}
	file := func(key string) string { return tempFile(t, r.secret("tenure-peer", key)) }
	node := embedded.Cluster{CertFile: file("tls.crt"), KeyFile: file("tls.key"), CACertFile: file("ca.crt")}
	pods, peers := r.nodePods()
	for i, pod := range pods {
		node.Peers = append(node.Peers, pod.Name+"="+peers[i])
	}
	for _, pod := range pods {
		node.Node = pod.Name
		must(t, node.Validate())
		must(t, saying(" --peers="+strings.Join(node.Peers, ",")+" ")(strings.Join(pod.Spec.Containers[0].Args, " "), nil))
	}
	if spread := pods[0].Spec.TopologySpreadConstraints[0]; spread.TopologyKey != corev1.LabelHostname || spread.WhenUnsatisfiable != corev1.DoNotSchedule {
		t.Errorf("two nodes may share a machine while another has none: %+v", spread)
	}
	affinity := func() (string, error) {
		service, err := admin.CoreV1().Services(r.namespace).Get(t.Context(), "tenure", metav1.GetOptions{})
		return string(service.Spec.SessionAffinity), err
	}
	must(t, saying("None")(affinity()))

	ca := r.secret("tenure-peer", "ca.crt")
	must(t, errOf(r.upgrade("server: {replicas: 3, service: {sessionAffinity: ClientIP}}")))
	must(t, saying("ClientIP")(affinity()))
	if r.secret("tenure-peer", "ca.crt") != ca || ca == r.secret("tenure-tls", "ca.crt") {
		t.Error("the nodes must have a CA of their own, which upgrades keep")
	}
	wantError(t, errOf(r.upgrade("")), "keep server.replicas at 3")
}

func TestOneReplicaBecomesThree(t *testing.T) {
	t.Parallel()
	r, roots := newRelease(t), []string{t.TempDir(), t.TempDir(), t.TempDir()}
	r.install("")
	lone := r.start("tenure", roots[0], nil)
	eventually(t, func() error { return errOf(lone.operator()("agent apply kept")) })

	r.createSecret("own", selfSigned(t)) // The chart's own certificate is not good for loopback.
	must(t, saying("delete pod tenure-0")(r.upgrade("server: {replicas: 3, peerSecret: own}")))
	pods, peers := r.nodePods()
	var routes []string
	for _, peer := range peers {
		routes = append(routes, peer, freeAddr(t))
	}
	launch := func(i int) *process {
		return r.launch(pods[i], roots[i], routes, map[string]string{"peer": routes[2*i+1], "http": freeAddr(t)})
	}
	second, third := launch(1), launch(2)
	container := pods[1].Spec.Containers[0]
	eventually(t, func() error { return errOf(second.probe(container.LivenessProbe)) })
	wantError(t, errOf(second.probe(container.ReadinessProbe)), "waiting for its cluster")

	lone.stop()
	first := launch(0)
	for _, node := range []*process{first, second, third} {
		node.awaitProbes()
	}
	first.stop()
	eventually(t, func() error { return errOf(second.operator()("agent apply added")) })
	eventually(t, func() error { return saying("added\nkept")(third.operator()("agent list -o name")) })
}
