package bridge

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/tenure-cp/tenure/api"
)

func TestFingerprint(t *testing.T) {
	ignored, err := ignoring([]string{"a.example/seen", "b.example/*"})
	if err != nil {
		t.Fatal(err)
	}
	sum := func(metadata, rest string) string {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte("{metadata: {"+metadata+"}, "+rest+"}"), &object.Object); err != nil {
			t.Fatal(err)
		}
		before := object.DeepCopy()
		got, err := fingerprint(&object, ignored)
		if err != nil || !reflect.DeepEqual(before, &object) {
			t.Fatalf("fingerprint failed or changed its object: %v", err)
		}
		return got
	}
	base := sum("uid: u", "spec: {size: 1}")
	// Another value here would activate every lazy policy at an upgrade.
	if want := "bf47e58998b6e62c0bb90bdb138bee6e"; base != want {
		t.Errorf("the fingerprint is %s, want %s", base, want)
	}
	for _, c := range []struct {
		metadata, rest string
		changes        bool
	}{
		{"uid: u", "spec: {size: 1}, status: {ready: true}", false},
		{"uid: u, resourceVersion: '9', generation: 2, managedFields: [{}], deletionTimestamp: '2026-01-01T00:00:00Z'", "spec: {size: 1}", false},
		{"uid: u, finalizers: [f], labels: {tenure.internal/agent: a}", "spec: {size: 1}", false},
		{"uid: u, annotations: {deployment.kubernetes.io/revision: '2', a.example/seen: x, b.example/any: x}", "spec: {size: 1}", false},
		{"uid: v", "spec: {size: 1}", true},
		{"uid: u", "spec: {size: 2}", true},
		{"uid: u", "spec: {size: 1}, data: {k: v}", true},
		{"uid: u, labels: {tier: web}", "spec: {size: 1}", true},
		{"uid: u, annotations: {a.example/seen-by: x}", "spec: {size: 1}", true},
	} {
		if changed := sum(c.metadata, c.rest) != base; changed != c.changes {
			t.Errorf("%s; %s: changed = %t", c.metadata, c.rest, changed)
		}
	}
}

func TestTheManualListsTheIgnoredAnnotations(t *testing.T) {
	if got := strings.Fields(manualBlock(t, "text")); !slices.Equal(got, controllersKeys) {
		t.Errorf("docs/guides/bridge.md lists %q, want %q", got, controllersKeys)
	}
}

func TestParseResource(t *testing.T) {
	for text, want := range map[string]Resource{
		"services": {Resource: "services"}, "services.core": {Resource: "services"}, "services.v1": {Version: "v1", Resource: "services"},
		"Deployments.apps":               {Group: "apps", Resource: "deployments"},
		"ingresses.v1.networking.k8s.io": {Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"},
		"":                               {}, "apps/v1": {}, "a..b": {}, "*": {},
	} {
		if got, err := ParseResource(text); got != want || (err != nil) != (want == Resource{}) {
			t.Errorf("ParseResource(%q) = %#v, %v", text, got, err)
		}
	}
}

func TestEachClusterHasAnAgentOfItsOwn(t *testing.T) {
	var agents []string
	for _, name := range []string{"prod", "Prod", "root:org", "root-org", strings.Repeat("x", 100)} {
		agent := agentFor(name)
		if err := api.ValidateAgentName("agent", agent); err != nil || slices.Contains(agents, agent) {
			t.Errorf("agentFor(%q) = %q after %q: %v", name, agent, agents, err)
		}
		agents = append(agents, agent)
	}
}
