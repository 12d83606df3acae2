package bridge

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tenure-cp/tenure/agentclient"
)

func TestAGroupThatAnswers503StopsNoOtherAndLosesNothing(t *testing.T) {
	w := newWorld(t)
	w.install("apiservices.v1.apiregistration.k8s.io", "", `
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.broken.example.com}
spec:
  {group: broken.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100,
   service: {namespace: default, name: no-such-service}}`)
	w.await("503", func() string {
		var code int
		w.kube.Discovery().RESTClient().Get().AbsPath("/apis/broken.example.com/v1").Do(t.Context()).StatusCode(&code)
		return fmt.Sprint(code)
	})
	gadget := agentclient.Object{Cluster: "prod", Group: "broken.example.com", Kind: "Gadget", Name: "g"}
	w.check(w.tenure.ReportObjects(t.Context(), []agentclient.Facts{{Object: gadget}}))

	r := w.start("gadgets.broken.example.com,configmaps")
	w.await("200 active\nconfigmaps: serving\ngadgets.broken.example.com: unavailable: discover broken.example.com/v1", r.readyz)
	w.create("web", nil)
	w.await("reported=true", w.facts(w.object("web")))
	w.await("map[serving:configmaps unavailable:gadgets.broken.example.com]", func() (text string) {
		for member, err := range w.tenure.ListMembers(t.Context(), agentclient.MemberFilter{Agent: "bridge-prod"}) {
			w.check(err)
			text += fmt.Sprint(member.GetReport().GetAttributes())
		}
		return text
	})
	r.stop()
	w.await("reported=true", w.facts(gadget))
}

func TestAResourceThatStartsToAnswer503LosesNothing(t *testing.T) {
	w := newWorld(t)
	w.create("web", nil)
	w.check(w.tenure.ReportObjects(t.Context(), []agentclient.Facts{{Object: w.object("web")}}))
	// Discovery works and the list does not, as when a backend goes between the two.
	config := cluster.RESTConfig()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/configmaps") {
				return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}, nil
			}
			return next.RoundTrip(r)
		})
	})
	w.await("503 active\nconfigmaps: unavailable: list configmaps", w.start("configmaps", as(config)).readyz)
	w.await("reported=true", w.facts(w.object("web")))
}

func TestAnUnknownResourceIsNamedAndPickedUpOnceInstalled(t *testing.T) {
	w := newWorld(t)
	r := w.start("widgets.example.com,deploy.apps,bindings")
	w.await("widgets.example.com: absent: the cluster has no resource widgets.example.com", r.readyz)
	w.await(`no resource deploy.apps; write "deployments.apps"`, r.readyz)
	w.await("503 active\nbindings: unavailable: bindings cannot be listed and watched", r.readyz)
	w.install("customresourcedefinitions.v1.apiextensions.k8s.io", "", `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {plural: widgets, kind: Widget}
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`)
	w.await("widgets.example.com: serving", r.readyz)
	w.install("widgets.v1beta1.example.com", "", `{apiVersion: example.com/v1beta1, kind: Widget, metadata: {name: w}}`)
	widget := agentclient.Object{Cluster: "prod", Group: "example.com", Kind: "Widget", Name: "w"}
	w.await("reported=true", w.facts(widget))
	w.ok(w.member("a").Acquire(t.Context(), widget))
	w.namespace = metav1.NamespaceDefault
	w.await(`w Normal OwnerChanged x1: Now owned by agent "a"`, w.events)
}

// manualBlock returns the first block of a language in the bridge's page.
func manualBlock(t *testing.T, language string) string {
	page, err := os.ReadFile("../../../../docs/guides/bridge.md")
	block := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("docs/guides/bridge.md has no %s block: %v", language, err)
	}
	return string(block[1])
}

// serviceAccount returns the config of one that has the given ClusterRole, named tenure-bridge, and no other.
func (w *world) serviceAccount(role string) *rest.Config {
	accounts := w.kube.CoreV1().ServiceAccounts(w.namespace)
	w.ok(accounts.Create(w.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "bridge"}}, metav1.CreateOptions{}))
	w.install("clusterroles.v1.rbac.authorization.k8s.io", "", role)
	w.install("clusterrolebindings.v1.rbac.authorization.k8s.io", "", fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tenure-bridge}
roleRef: {kind: ClusterRole, name: tenure-bridge}
subjects: [{kind: ServiceAccount, namespace: %q, name: bridge}]`, w.namespace))
	token, err := accounts.CreateToken(w.Context(), "bridge", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	w.check(err)
	config := cluster.RESTConfig()
	config.BearerToken = token.Status.Token
	return config
}

func TestTheDocumentedRBACIsEnough(t *testing.T) {
	w := newWorld(t)
	config := w.serviceAccount(manualBlock(t, "yaml"))
	first := w.start("deployments.apps,configmaps", as(config))
	w.give("a", "", "ConfigMap")
	w.give("a", "apps", "Deployment")
	w.create("web", nil)
	w.install("deployments.v1.apps", w.namespace, `
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: x}}
  template: {metadata: {labels: {app: x}}, spec: {containers: [{name: x, image: x}]}}`)
	w.await("[a/]", w.marks("web"))
	w.await("app Normal OwnerChanged", w.events)

	rival := w.member("b")
	causeConflict := func() {
		if _, err := rival.Acquire(t.Context(), w.object("web")); err == nil {
			t.Fatal("the rival got the object")
		}
	}
	causeConflict()
	w.await(`web Warning OwnershipConflict x1: Agent "b" was refused this object, which agent "a" owned (CLAIM_HELD)`, w.events)
	first.stop()
	causeConflict()
	second := w.start("deployments.apps,configmaps", as(config))
	w.await("web Warning OwnershipConflict x2", w.events)
	const want = "200 active\nconfigmaps: serving\ndeployments.apps: serving\n"
	w.await(want, second.readyz)
	if got := second.readyz(); got != want || strings.Contains(first.log.String(), "may not patch") {
		t.Errorf("/readyz says %q, want %q; the log:\n%s", got, want, &first.log)
	}
}

func TestAMissingPermissionIsNamed(t *testing.T) {
	w := newWorld(t)
	w.create("web", nil)
	w.give("a", "", "ConfigMap")
	r := w.start("configmaps,services,deployments.apps", as(w.serviceAccount(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tenure-bridge}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [list]}`)))
	for _, lack := range []string{"list deployments.apps", "watch services", "patch configmaps", "create events"} {
		w.await("forbidden: the bridge may not "+lack, r.readyz)
		w.await("may not "+lack, r.log.String)
	}
	w.await("reported=true", w.facts(w.object("web")))
}
