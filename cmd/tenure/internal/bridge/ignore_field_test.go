package bridge

import (
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestFingerprintsLeaveOutFields(t *testing.T) {
	for _, c := range []struct {
		field, a, b string
		same        bool
	}{
		{"spec.replicas", "spec: {replicas: 1, x: 1}", "spec: {replicas: 7, x: 1}", true},
		{"deployments.apps:.spec.replicas", "spec: {replicas: 1, x: 1}", "spec: {x: 1}", true},
		{"spec.replicas", "spec: {replicas: 1, x: 1}", "spec: {replicas: 1, x: 2}", false},
		{"spec.c[*].cpu", "spec: {c: [{n: a, cpu: 1}, {n: b}]}", "spec: {c: [{n: a}, {n: b, cpu: 2}]}", true},
		{"spec.c[*].cpu", "spec: {c: [{n: a}]}", "spec: {c: [{n: b}]}", false},
		{"spec.c.cpu", "spec: {c: [{cpu: 1}]}", "spec: {c: [{cpu: 2}]}", false},
		{"spec.c[*]", "spec: {c: [1]}", "spec: {c: [1, 2]}", true},
		{`spec.t.annotations.a\.b/at`, "spec: {t: {}}", "spec: {t: {annotations: {a.b/at: now}}}", true},
		{"data.*", "data: {k: v}", "", true},
		{"spec.x.y", "spec: {x: 1}", "spec: {x: 2}", false},
	} {
		field, err := ParseIgnoredField(c.field, []Resource{{Group: "apps", Resource: "deployments"}})
		if err != nil {
			t.Fatal(err)
		}
		sum := func(content string) string {
			var object unstructured.Unstructured
			if err := yaml.Unmarshal([]byte("{metadata: {uid: u}, "+content+"}"), &object.Object); err != nil {
				t.Fatal(err)
			}
			before := object.DeepCopy()
			got, err := fingerprint(&object, nil, field)
			if err != nil || !reflect.DeepEqual(before, &object) {
				t.Fatalf("fingerprint failed or changed its object: %v", err)
			}
			return got
		}
		if same := sum(c.a) == sum(c.b); same != c.same {
			t.Errorf("without %s, are %q and %q the same? got %t", c.field, c.a, c.b, same)
		}
	}
	for text, want := range map[string]string{
		"": "is not a field", "spec..x": "is not a field", "spec.c[0]": "is not a field", "spec.c[name=app].x": "is not a field",
		"pods:spec": "not in --resources", "a b:spec": "is not a resource", "metadata.annotations.x": "--ignore-key",
	} {
		if _, err := ParseIgnoredField(text, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestAnIgnoredFieldIsNoChangeAndMetricsCountTheRest(t *testing.T) {
	w := newWorld(t)
	w.create("web", nil)
	r := w.start("configmaps", func(c *Config) {
		field, err := ParseIgnoredField("configmaps:data.scale", c.Resources)
		w.check(err)
		c.IgnoreFields = []IgnoredField{field}
	})
	w.await(`tenure_bridge_serving{cluster="prod",part="configmaps"} 1`, r.metrics)
	w.patch("web", `{"data":{"scale":"7"}}`)
	w.create("later", nil)
	w.await("reported=true", w.facts(w.object("later")))
	if n := strings.Count(r.sent.String(), `"web"`); n != 1 {
		t.Errorf("web was reported %d times:\n%s", n, &r.sent)
	}
	w.delete("later")
	w.await(`tenure_bridge_sent_objects_total{call="forget",cluster="prod",resource="configmaps"} 1`, r.metrics)
	w.await(`tenure_bridge_objects{cluster="prod",resource="configmaps"} `, r.metrics)
	w.await(`tenure_bridge_active{cluster="prod"} 1`, r.metrics)
	w.await(`tenure_bridge_active{cluster="prod"} 0`, w.start("configmaps").metrics)
}
