package fights

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"
)

// kinds gives each kind's apiVersion and resource, and the least that an object of it needs.
var kinds = map[string]struct{ apiVersion, resource, body string }{
	"Namespace":               {"v1", "namespaces", "{}"},
	"ConfigMap":               {"v1", "configmaps", "data: {other: x}"},
	"Secret":                  {"v1", "secrets", "type: Opaque"},
	"ServiceAccount":          {"v1", "serviceaccounts", "automountServiceAccountToken: false"},
	"Service":                 {"v1", "services", "spec: {clusterIP: None, ports: [{port: 80}]}"},
	"Ingress":                 {"networking.k8s.io/v1", "ingresses", "spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}"},
	"ClusterRole":             {"rbac.authorization.k8s.io/v1", "clusterroles", "metadata: {labels: {app: web}}"},
	"HorizontalPodAutoscaler": {"autoscaling/v2", "horizontalpodautoscalers", "{}"},
	"RoleBinding":             {"rbac.authorization.k8s.io/v1", "rolebindings", "{}"},
	"Widget":                  {"example.com/v1", "widgets", "spec: {size: 1}"},
	"APIService": {"apiregistration.k8s.io/v1", "apiservices", `spec: {group: broken.example.com, version: v1,
 groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: missing}}`},
	"Deployment": {"apps/v1", "deployments", `spec: {selector: {matchLabels: {app: web}},
 template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "app:1"}]}}}`},
	"CustomResourceDefinition": {"apiextensions.k8s.io/v1", "customresourcedefinitions", `spec: {group: example.com, scope: Namespaced,
 names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
 schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`},
}

// stage is one object that a test writes to. Its methods take YAML, and fail the test on an error.
type stage struct {
	*testing.T
	cluster               dynamic.Interface
	kind, namespace, name string
}

func (s stage) other(kind, name string) stage {
	s.kind, s.name = kind, name
	return s
}

func (s stage) client() dynamic.ResourceInterface {
	version, err := schema.ParseGroupVersion(kinds[s.kind].apiVersion)
	s.must(err)
	all := s.cluster.Resource(version.WithResource(kinds[s.kind].resource))
	if slices.Contains([]string{"Namespace", "ClusterRole", "APIService", "CustomResourceDefinition"}, s.kind) {
		return all
	}
	return all.Namespace(s.namespace)
}

func (s stage) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s stage) parse(text string) (object unstructured.Unstructured) {
	s.Helper()
	s.must(kyaml.Unmarshal([]byte(text), &object.Object))
	return object
}

// make applies the least that the kind needs.
func (s stage) make(manager string) stage {
	s.apply(manager, kinds[s.kind].body)
	return s
}

func (s stage) apply(manager, text string, subresource ...string) {
	s.Helper()
	object := s.parse(text)
	object.SetAPIVersion(kinds[s.kind].apiVersion)
	object.SetKind(s.kind)
	object.SetName(s.name)
	_, err := s.client().Apply(s.Context(), s.name, &object, metav1.ApplyOptions{FieldManager: manager, Force: true}, subresource...)
	s.must(err)
}

// patch sends a merge patch, which counts as an update. It is strategic if the kind allows.
func (s stage) patch(manager, text string, subresource ...string) {
	s.Helper()
	body, err := yaml.YAMLToJSON([]byte(text))
	s.must(err)
	patchType := types.StrategicMergePatchType
	if s.kind == "Widget" {
		patchType = types.MergePatchType
	} else if strings.HasPrefix(text, "[") {
		patchType = types.JSONPatchType
	}
	_, err = s.client().Patch(s.Context(), s.name, patchType, body, metav1.PatchOptions{FieldManager: manager}, subresource...)
	s.must(err)
}

func (s stage) delete() { s.must(s.client().Delete(s.Context(), s.name, metav1.DeleteOptions{})) }

// await waits until the object, printed with fmt, contains some text.
func (s stage) await(text string) {
	s.Helper()
	s.must(wait.PollUntilContextTimeout(s.Context(), 20*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		object, err := s.client().Get(ctx, s.name, metav1.GetOptions{})
		return err == nil && strings.Contains(fmt.Sprint(object.Object), text), nil
	}))
}
