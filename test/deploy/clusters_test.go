package deploy

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// guideFile returns the block of a guide that starts with a comment that names the file.
func guideFile(t *testing.T, guide, name string) string {
	page, err := os.ReadFile("../../docs/guides/" + guide)
	must(t, err)
	block := regexp.MustCompile("(?s)```yaml\n# " + name + "\n(.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("%s has no %s", guide, name)
	}
	return string(block[1])
}

func TestTheGuideTakesTwoClustersToOnePolicy(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	second, err := startSite(ctx, t.TempDir())
	must(t, err)
	t.Cleanup(second.cluster.Stop)
	eu, us := newRelease(t), second.newRelease(t)
	file := func(name string) string { return guideFile(t, "clusters.md", name) }

	const token = "a-token-for-the-bridge-of-us"
	eu.createSecret("bridge-us", map[string]string{"token": token})
	eu.install(file("eu.yaml"))
	server := eu.start("tenure", t.TempDir(), nil)
	eu.start("tenure-bridge", t.TempDir(), server)
	us.createSecret("tenure-remote", map[string]string{"token": token, "ca.crt": eu.secret("tenure-tls", "ca.crt")})
	must(t, saying("{role: editor, clusters: [us]")(us.install(file("us.yaml")), nil))
	bridge := us.launch(us.createPod("tenure-bridge"), t.TempDir(), []string{"tenure.example.org:7420", server.addrs["grpc"]}, map[string]string{})
	bridge.awaitProbes()
	secrets, err := us.admin.CoreV1().Secrets(us.namespace).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=tenure"})
	sets, setsErr := us.admin.AppsV1().StatefulSets(us.namespace).List(ctx, metav1.ListOptions{})
	if err != nil || setsErr != nil || len(secrets.Items)+len(sets.Items) > 0 {
		t.Errorf("a bridge alone came with %v and %v: %v, %v", secrets, sets, err, setsErr)
	}

	operator := server.operator()
	must(t, errOf(operator("apply --set fleet --prune -f "+tempFile(t, file("web.yaml")))))
	// Neither bridge may delete these, and that must keep it from nothing else.
	for _, cluster := range []string{"eu", "us"} {
		stray := "{kind: Policy, namespace: shop, name: stray-" + cluster + ", agent: a, selectors: [kind: Job]}"
		must(t, errOf(operator("apply --set cluster:"+cluster+" -f "+tempFile(t, stray))))
	}
	resource, err := yaml.YAMLToJSON([]byte(guideFile(t, "gitops.md", "policy.yaml")))
	must(t, err)
	for _, r := range []release{eu, us} {
		resource := []byte(strings.Replace(string(resource), `"shop"`, fmt.Sprintf("%q", r.namespace), 1))
		must(t, errOf(r.admin.RESTClient().Post().AbsPath("/apis/tenure.internal/v1/namespaces", r.namespace, "policies").Body(resource).DoRaw(ctx)))
		services := r.admin.CoreV1().Services(r.namespace)
		for tier, agent := range map[string]string{"web": "mesh", "batch": "workers"} {
			must(t, errOf(services.Create(ctx, &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Name: tier, Labels: map[string]string{"tier": tier}}, Spec: corev1.ServiceSpec{ClusterIP: "None"},
			}, metav1.CreateOptions{})))
			t.Cleanup(func() { must(t, services.Delete(context.Background(), tier, metav1.DeleteOptions{})) }) // The cluster outlasts the test.
			eventually(t, func() error {
				service, err := services.Get(ctx, tier, metav1.GetOptions{})
				return saying(agent)(service.Labels["tenure.internal/agent"], err)
			})
		}
		eventually(t, func() error {
			body, err := r.admin.RESTClient().Get().AbsPath("/apis/tenure.internal/v1/namespaces", r.namespace, "policies/batch").DoRaw(ctx)
			return saying(`"owned":1`)(string(body), err)
		})
	}
	must(t, saying(`"owned": "2"`)(operator("policy get web -o json")))
	must(t, saying(us.namespace+"/us:batch")(operator("policy list -o name --set cluster:us")))
	wantError(t, errOf(server.cli(token)("policy delete "+eu.namespace+"/eu:batch")), "may not manage")
	us.checkRights("tenure-bridge", nil, []string{"patch policies.tenure.internal", "get customresourcedefinitions.apiextensions.k8s.io another"})
}
