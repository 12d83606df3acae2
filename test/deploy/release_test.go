package deploy

import (
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// release is the chart, as "tenure", in a namespace of its own that enforces the restricted level.
type release struct {
	t         *testing.T
	namespace string
	*site
}

func newRelease(t *testing.T) release {
	t.Helper()
	return shared.newRelease(t)
}

func (s *site) newRelease(t *testing.T) release {
	t.Helper()
	namespace, err := s.admin.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "test-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	must(t, err)
	return release{t, namespace.Name, s}
}

func valuesFlags(t *testing.T, values string) []string {
	return []string{"--values", tempFile(t, "image: {repository: tenure}"), "--values", tempFile(t, values)}
}

func (r release) upgrade(values string) (notes string, err error) {
	return runHelm(append([]string{"upgrade", "--install", "tenure", chart, "--namespace", r.namespace, "--kubeconfig", r.adminKubeconfig}, valuesFlags(r.t, values)...)...)
}

func (r release) install(values string) (notes string) {
	r.t.Helper()
	must(r.t, errOf(runHelm(append([]string{"lint", "--strict", "--kube-version=1.30.0", chart}, valuesFlags(r.t, values)...)...)))
	notes, err := r.upgrade(values)
	must(r.t, err)
	return notes
}

func (r release) host() string { return "tenure." + r.namespace + ".svc" }

func (r release) secret(name, key string) string {
	r.t.Helper()
	secret, err := r.admin.CoreV1().Secrets(r.namespace).Get(r.t.Context(), name, metav1.GetOptions{})
	must(r.t, err)
	if len(secret.Data[key]) == 0 {
		r.t.Fatalf("the Secret %s has no %s", name, key)
	}
	return string(secret.Data[key])
}

func (r release) createSecret(name string, data map[string]string) {
	r.t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}
	must(r.t, errOf(r.admin.CoreV1().Secrets(r.namespace).Create(r.t.Context(), secret, metav1.CreateOptions{})))
}

func (r release) token(account string, audiences ...string) string {
	r.t.Helper()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}
	reply, err := r.admin.CoreV1().ServiceAccounts(r.namespace).CreateToken(r.t.Context(), account, request, metav1.CreateOptions{})
	must(r.t, err)
	return reply.Status.Token
}

func (r release) kubeconfig(account string) string {
	path := filepath.Join(r.t.TempDir(), "kubeconfig")
	must(r.t, r.cluster.WriteKubeconfig(path, r.token(account)))
	return path
}

// createPod does what a workload's controller would, since only a Pod is judged by Pod Security.
func (r release) createPod(workload string) *corev1.Pod {
	r.t.Helper()
	return r.createNamedPod(workload, "")
}

// createNamedPod makes up a name if there is none. Otherwise it is one that a StatefulSet gives.
func (r release) createNamedPod(workload, name string) *corev1.Pod {
	r.t.Helper()
	ctx := r.t.Context()
	deployment, err := r.admin.AppsV1().Deployments(r.namespace).Get(ctx, workload, metav1.GetOptions{})
	template := deployment.Spec.Template
	if apierrors.IsNotFound(err) {
		set, err := r.admin.AppsV1().StatefulSets(r.namespace).Get(ctx, workload, metav1.GetOptions{})
		must(r.t, err)
		template = set.Spec.Template
		for _, claim := range set.Spec.VolumeClaimTemplates {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
			template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: source})
		}
	} else {
		must(r.t, err)
	}
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.GenerateName = workload + "-"
	if name != "" {
		pod.Name, pod.Labels[appsv1.StatefulSetPodNameLabel] = name, name
	}
	pods := r.admin.CoreV1().Pods(r.namespace)

	lax := pod.DeepCopy()
	lax.Spec.Containers[0].SecurityContext = nil
	wantError(r.t, errOf(pods.Create(ctx, lax, metav1.CreateOptions{})), `violates PodSecurity "restricted`)
	pod, err = pods.Create(ctx, pod, metav1.CreateOptions{})
	must(r.t, err)
	r.checkBudget(pod)
	return pod
}

// checkBudget wants exactly one budget, since Kubernetes refuses to evict a pod that has two.
func (r release) checkBudget(pod *corev1.Pod) {
	r.t.Helper()
	budgets, err := r.admin.PolicyV1().PodDisruptionBudgets(r.namespace).List(r.t.Context(), metav1.ListOptions{})
	must(r.t, err)
	var allowed []string
	for _, budget := range budgets.Items {
		if labels.SelectorFromSet(budget.Spec.Selector.MatchLabels).Matches(labels.Set(pod.Labels)) {
			allowed = append(allowed, budget.Spec.MaxUnavailable.String())
		}
	}
	if strings.Join(allowed, ",") != "1" {
		r.t.Errorf("the budgets of %s let %q pods go, want one budget that lets 1", pod.Name, allowed)
	}
}
