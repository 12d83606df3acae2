package external_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/bridge/leases"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func (w *world) bridgeLeases(user string, ttl time.Duration) (stop func()) {
	target, err := leases.Parse(agent + ":part-of=" + w.ns)
	w.must(err)
	return w.start(func(ctx context.Context) error {
		return leases.Run(ctx, leases.Config{Target: target, TTL: ttl, Kube: as(user), Tenure: w.tenure, Logger: w.logger()})
	})
}

// renew writes a Lease. A zero time means that it has never been renewed.
func (w *world) renew(name, holder string, at time.Time) {
	client := w.kube.CoordinationV1().Leases(w.ns)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"part-of": w.ns}}}
	lease.Spec.HolderIdentity = &holder
	if !at.IsZero() {
		lease.Spec.RenewTime = &metav1.MicroTime{Time: at}
	}
	old, err := client.Get(w.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		w.must(errorOf(client.Create(w.Context(), lease, metav1.CreateOptions{})))
		return
	}
	w.must(err)
	lease.ResourceVersion = old.ResourceVersion
	w.must(errorOf(client.Update(w.Context(), lease, metav1.UpdateOptions{})))
}

func TestLeasesAreMembers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.renew("etcd-0", "a1:Leader", time.Now())
	w.renew("etcd-1", "b2:c9:Member", time.Now())
	w.renew("broken", "nonsense", time.Now())
	w.renew("never", "d4:Member", time.Time{})
	w.renew("stale", "e5:Member", time.Now().Add(-time.Hour))
	stop := w.bridgeLeases(bridgeUser, 10*time.Minute)
	w.await("etcd-0=a1//Leader etcd-1=b2/c9/Member", members(w, func(m *tenurev1.Member) string {
		return m.GetReport().GetId() + "/" + m.GetReport().GetClusterId() + "/" + m.GetReport().GetRole()
	}))
	w.awaitLog(w.ns + "/broken is ignored")
	uids := members(w, (*tenurev1.Member).GetUid)
	before, _, _ := strings.Cut(uids(), " ")

	pods := w.kube.CoreV1().Pods(w.ns)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "etcd-0"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "etcd", Image: "etcd"}}}}
	w.must(errorOf(pods.Create(t.Context(), pod, metav1.CreateOptions{})))
	for _, step := range [][2]string{{"False", "NOT_READY"}, {"True", "READY"}} {
		patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"ContainersReady","status":%q}]}}`, step[0])
		w.must(errorOf(pods.Patch(t.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")))
		w.await("etcd-0="+step[1]+" etcd-1=READY", members(w, (*tenurev1.Member).GetHealth))
	}
	if n := strings.Count(w.logged(), "/broken is ignored"); n != 1 {
		t.Errorf("the malformed Lease was logged %d times, want once", n)
	}

	stop()
	w.must(w.kube.CoordinationV1().Leases(w.ns).Delete(t.Context(), "etcd-1", metav1.DeleteOptions{}))
	stop = w.bridgeLeases("stranger", 10*time.Minute)
	w.awaitLog("missing permission to list leases.coordination.k8s.io")
	stop()
	w.bridgeLeases(bridgeUser, 10*time.Minute)
	w.await(before, uids)
}

func TestLeaseRenewalIsAHeartbeat(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.bridgeLeases(bridgeUser, 5*time.Second)
	renewing := func(get func() string, names ...string) func() string {
		return func() string {
			for _, name := range names {
				w.renew(name, name+":Member", time.Now())
			}
			return get()
		}
	}
	health, uids := members(w, (*tenurev1.Member).GetHealth), members(w, (*tenurev1.Member).GetUid)
	w.await("a=READY b=READY", renewing(health, "a", "b"))
	before := uids()
	w.await("a=READY b=UNKNOWN", renewing(health, "a"))
	w.await(before, renewing(uids, "a"))
	w.await("a=READY b=READY", renewing(health, "a", "b"))
}

func TestLeaseMemberConfirmsAPause(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.must(errorOf(w.tenure.ApplyAgent(t.Context(), &tenurev1.Agent{Name: agent, Mode: tenurev1.Agent_SINGLE_ACTIVE}, agentclient.ApplyOptions{})))
	w.renew("etcd-0", "a1:Leader", time.Now())
	w.bridgeLeases(bridgeUser, 10*time.Minute)
	activities := members(w, (*tenurev1.Member).GetActivity)
	w.await("etcd-0=ACTIVE", activities)
	w.join("go", 1)
	w.await("etcd-0=PAUSED go=ACTIVE", activities)
}
