package external_test

import (
	"context"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/bridge/leases"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// druidLease makes a Lease of the Etcd resource that is named after the test's namespace.
func (w *world) druidLease(namespace, name, component, holder string) {
	labels := map[string]string{"app.kubernetes.io/part-of": w.ns, "app.kubernetes.io/component": component}
	w.must(errorOf(w.kube.CoordinationV1().Leases(namespace).Create(w.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: new(metav1.NowMicro())},
	}, metav1.CreateOptions{})))
}

func (w *world) bridgeDruid(agentAndNamespace string) (stop func()) {
	target, err := leases.Parse(agentAndNamespace + ":app.kubernetes.io/part-of=" + w.ns)
	w.must(err)
	return w.start(func(ctx context.Context) error {
		return leases.Run(ctx, leases.Config{Target: target, TTL: 10 * time.Minute, Kube: as(bridgeUser), Tenure: w.tenure, Logger: w.logger()})
	})
}

func roleOf(m *tenurev1.Member) string { return m.GetReport().GetRole() }

func TestLeasesOfOneNamespace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.druidLease(w.ns, w.ns+"-0", "etcd-member-lease", "a1:Member")
	w.druidLease("default", w.ns+"-0", "etcd-member-lease", "b1:Leader")
	w.bridgeDruid(agent + "@" + w.ns)
	w.await(w.ns+"-0=Member", members(w, roleOf))
	if log := w.logged(); log != "" {
		t.Errorf("the bridge logged:\n%s", log)
	}
}

func TestLeasesThatSpanNamespacesAreWarnedOfOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.druidLease(w.ns, "a", "etcd-member-lease", "a1:Member")
	w.druidLease("default", w.ns, "etcd-member-lease", "b1:Leader")
	w.bridgeDruid(agent)
	w.awaitLog("namespaces=default," + w.ns)
	w.druidLease(w.ns, "b", "etcd-member-lease", "a2:Member")
	w.await("a=Member b=Member "+w.ns+"=Leader", members(w, roleOf))
	if n := strings.Count(w.logged(), "AGENT@NAMESPACE:SELECTOR"); n != 1 {
		t.Errorf("got %d warnings, want one:\n%s", n, w.logged())
	}
}

func TestDruidPrefixAndSnapshotLeases(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	unready := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: w.ns + "-0"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "etcd", Image: "etcd"}}}}
	w.must(errorOf(w.kube.CoreV1().Pods(w.ns).Create(t.Context(), unready, metav1.CreateOptions{})))
	w.druidLease(w.ns, "eu-"+w.ns+"-0", "etcd-member-lease", "a1:c9:Leader")
	w.druidLease(w.ns, w.ns+"-full-snap", "etcd-snapshot-lease", "1200")
	w.druidLease(w.ns, w.ns+"-delta-snap", "etcd-snapshot-lease", "1234")
	w.bridgeDruid(agent + "@" + w.ns)
	health := members(w, (*tenurev1.Member).GetHealth)
	w.await("eu-"+w.ns+"-0=NOT_READY", health)
	w.druidLease(w.ns, "eu-"+w.ns+"-1", "etcd-member-lease", "a2:c9:Member") // Its member shows that the first round is over.
	w.await("eu-"+w.ns+"-0=NOT_READY eu-"+w.ns+"-1=READY", health)
	if log := w.logged(); log != "" {
		t.Errorf("the bridge logged:\n%s", log)
	}
}
