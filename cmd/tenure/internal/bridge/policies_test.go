package bridge

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/bridge/policies"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func syncing(c *Config) { c.SyncPolicies = true }

func (w *world) resources(kind policies.Kind) dynamic.ResourceInterface {
	config := cluster.RESTConfig()
	config.QPS = -1
	client := dynamic.NewForConfigOrDie(config).Resource(schema.GroupVersionResource(kind))
	if kind == policies.Namespaced {
		return client.Namespace(w.namespace)
	}
	return client
}

// installDefinitions returns a function that removes them, and waits until they are gone.
func (w *world) installDefinitions() (remove func()) {
	text, err := os.ReadFile("../../../../deploy/helm/tenure/crds/policies.yaml")
	w.check(err)
	var removals []func()
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		removals = append(removals, w.install("customresourcedefinitions.v1.apiextensions.k8s.io", "", document))
	}
	awaitBoth := func(want string) {
		for _, kind := range []policies.Kind{policies.Namespaced, policies.ClusterWide} {
			w.await(want, func() string {
				_, err := w.resources(kind).List(context.Background(), metav1.ListOptions{})
				return fmt.Sprint(err)
			})
		}
	}
	awaitBoth("<nil>")
	remove = func() {
		for _, remove := range removals {
			remove()
		}
		awaitBoth("could not find the requested resource")
	}
	w.Cleanup(remove)
	return remove
}

func (w *world) createPolicy(kind policies.Kind, name, spec string) {
	var object unstructured.Unstructured
	names := map[policies.Kind]string{policies.Namespaced: "Policy", policies.ClusterWide: "ClusterPolicy"}
	w.check(yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: tenure.internal/v1, kind: %s, metadata: {name: %s}, spec: {%s}}", names[kind], name, spec), &object))
	w.ok(w.resources(kind).Create(w.Context(), &object, metav1.CreateOptions{}))
}

func (w *world) editPolicy(kind policies.Kind, name, spec string) {
	w.ok(w.resources(kind).Patch(w.Context(), name, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{}))
}

func (w *world) policyStatus(kind policies.Kind, name string) func() string {
	return func() string {
		object, err := w.resources(kind).Get(w.Context(), name, metav1.GetOptions{})
		w.check(err)
		status := object.Object["status"].(map[string]any)
		text := fmt.Sprintf("%v #%v owned=%v pending=%v", status["storedName"], status["observedGeneration"], status["owned"], status["pending"])
		conditions, _ := status["conditions"].([]any)
		for _, c := range conditions {
			c := c.(map[string]any)
			text += fmt.Sprintf(" %s=%s %s: %s.", c["type"], c["status"], c["reason"], c["message"])
		}
		return text
	}
}

// stored gives "[NAME>AGENT ...]".
func (w *world) stored() string {
	var all []string
	for p, err := range w.tenure.ListPolicies(w.Context(), agentclient.PolicyFilter{}) {
		w.check(err)
		all = append(all, p.GetName()+">"+p.GetAgent())
	}
	return fmt.Sprint(all)
}

func (w *world) applyDirectly(name, agent string, set *string) {
	w.ok(w.tenure.ApplyPolicies(w.Context(), []*tenurev1.Policy{{Name: name, Agent: agent, Set: set, Selectors: []*tenurev1.Selector{{Kind: "Pod"}}}}, agentclient.ApplyOptions{}))
}

const configMaps = "selectors: [{kind: ConfigMap, labelSelector: {matchLabels: {tier: web}}}]"

func TestResourcesBecomePoliciesOfTheirOwnCluster(t *testing.T) {
	w := newWorld(t)
	w.installDefinitions()
	w.create("web", map[string]string{"tier": "web"})
	elsewhere := w.object("web")
	elsewhere.Cluster = "other"
	w.check(w.tenure.ReportObjects(t.Context(), []agentclient.Facts{{Object: elsewhere, Labels: map[string]string{"tier": "web"}}}))
	w.applyDirectly("prod:manual", "theirs", nil)
	w.applyDirectly("prod:git", "theirs", new("git"))
	for _, name := range []string{"manual", "git"} {
		w.createPolicy(policies.ClusterWide, name, "agent: a, "+configMaps)
	}
	w.createPolicy(policies.ClusterWide, "abroad", "agent: a, selectors: [{kind: ConfigMap, cluster: other}]")
	w.createPolicy(policies.ClusterWide, "pods", "agent: a, selectors: [{kind: Pod}]")
	w.createPolicy(policies.Namespaced, "web", "agent: a, activation: LAZY_AFTER_FIRST, config: {v: 1, id: 9007199254740993}, "+configMaps)
	web := w.policyStatus(policies.Namespaced, "web")
	w.await("#-1", web)

	r := w.start("configmaps", syncing)
	w.await(w.namespace+"/prod:web #1 owned=1 pending=0 Ready=True Applied", web)
	w.await(`Ready=False Conflict: policy "prod:manual" exists`, w.policyStatus(policies.ClusterWide, "manual"))
	w.await(`Ready=False Conflict: policy "prod:git" belongs to the set "git"`, w.policyStatus(policies.ClusterWide, "git"))
	w.await(`Ready=False Invalid: spec.selectors names the cluster "other"`, w.policyStatus(policies.ClusterWide, "abroad"))
	w.await("[prod:git>theirs prod:manual>theirs prod:pods>a prod:web>a]", w.stored)
	here, err := w.tenure.GetClaim(t.Context(), w.object("web"))
	w.check(err)
	there, err := w.tenure.GetClaim(t.Context(), elsewhere)
	if err != nil || there.GetAgent() != "" || here.GetConfig().GetFields()["id"].GetStringValue() != "9007199254740993" {
		t.Errorf("this cluster has %v, and the other %v, %v", here, there, err)
	}

	w.editPolicy(policies.Namespaced, "web", `{"config":{"v":2}}`)
	w.await("#2 owned=1 pending=1 Ready=True Applied: it is stored, and has reached every object. ConfigApplied=False Pending", web)
	w.editPolicy(policies.Namespaced, "web", `{"agent":"b","selectors":[{"kind":"ConfigMap","namespace":"another"}]}`)
	w.await("#3 owned=1 pending=1 Ready=False Invalid: spec: selectors[0].namespace", web)
	w.await("stays in force", web)

	// An edit made in Tenure is undone, and what the resources never had is left alone.
	w.applyDirectly("prod:pods", "edited", nil)
	for _, name := range []string{"manual", "git"} {
		w.check(w.resources(policies.ClusterWide).Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	w.check(w.resources(policies.Namespaced).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	w.await("[prod:git>theirs prod:manual>theirs prod:pods>a]", w.stored)
	changes := func() int { return strings.Count(r.log.String(), "changed a policy") }
	w.await("true", func() string { return fmt.Sprint(changes() >= 5) }) // A change is stored before the bridge hears so.
	r.stop()
	if n := changes(); n != 5 {
		t.Errorf("the bridge made %d changes, want 5:\n%s", n, &r.log)
	}
}

func TestAMissingDefinitionDeletesNothing(t *testing.T) {
	w := newWorld(t)
	r := w.start("configmaps", syncing)
	const absent = "sync/clusterpolicies: absent: the cluster has no resource clusterpolicies.tenure.internal"
	w.await(absent, r.readyz)
	remove := w.installDefinitions()
	const many = 250
	for i := range many {
		w.createPolicy(policies.ClusterWide, fmt.Sprint("p", i), "agent: a, selectors: [{kind: Pod}]")
	}
	count := func() string { return fmt.Sprintf("(%d)", strings.Count(w.stored(), ">")) }
	w.await("(250)", count)

	remove()
	w.await(absent, r.readyz)
	w.installDefinitions()
	w.createPolicy(policies.ClusterWide, "p0", "agent: b, selectors: [{kind: Pod}]")
	w.await("Ready=True", w.policyStatus(policies.ClusterWide, "p0"))
	w.check(w.resources(policies.ClusterWide).Delete(t.Context(), "p0", metav1.DeleteOptions{}))
	w.await("(249)", count)
}

func TestACutOffBridgeDeletesNothing(t *testing.T) {
	w := newWorld(t)
	w.installDefinitions()
	w.applyDirectly("prod:kept", "a", new("cluster:prod"))
	r := w.start("configmaps", syncing, as(w.serviceAccount(manualBlock(t, "yaml"))))
	w.await("sync/clusterpolicies: forbidden: the bridge may not get customresourcedefinitions", r.readyz)
	w.await("[prod:kept>a]", w.stored)
}
