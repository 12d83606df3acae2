package kube_test

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
)

func TestCopiedMarksStayOutOfAPodTemplate(t *testing.T) {
	t.Parallel()
	a := newWorld(t).join("a")
	const copied = `{"app":"web","tier":"front","tenure.internal/agent":"a","tenure.internal/token":"7","tenure.internal/holder.b":"pod"}`
	want := map[string]string{"app": "web", "tier": "front"}
	for name, write := range map[string]func(writer) error{
		"update": func(w writer) error {
			w.d.Spec.Template.Labels = a.read(w.d.Name).Labels
			maps.Copy(w.d.Spec.Template.Labels, want)
			return everyWrite["update"](w)
		},
		"merge": patching(types.MergePatchType, `{"metadata":{"labels":`+copied+`},"spec":{"template":{"metadata":{"labels":`+copied+`}}}}`),
		"apply": patching(types.ApplyYAMLPatchType, `{"apiVersion":"apps/v1","kind":"Deployment","spec":{"template":{"metadata":{"labels":`+copied+`}}}}`),
		"json": patching(types.JSONPatchType, `[{"op":"add","path":"/metadata/labels","value":`+copied+`},
			{"op":"add","path":"/spec/template/metadata/labels","value":`+copied+`}]`),
		"json-by-key": patching(types.JSONPatchType, `[{"op":"add","path":"/spec/template/metadata/labels/tier","value":"front"},
			{"op":"add","path":"/spec/template/metadata/labels/tenure.internal~1token","value":"7"},
			{"op":"add","path":"/metadata/labels/tenure.internal~1holder.b","value":"pod"}]`),
	} {
		ctx, claim := a.make(name)
		ok(t, write(newWriter(ctx, a.RESTConfig(), a.deployment(name))))
		got := a.read(name)
		a.wantMarks(got, claim, false)
		if diff := cmp.Diff(want, got.Spec.Template.Labels); diff != "" || got.Labels["tenure.internal/holder.b"] != "" {
			t.Errorf("%s: the object has %v, and its template:\n%s", name, got.Labels, diff)
		}
	}

	ctx, _ := a.make("parent")
	child := a.deployment("child")
	child.Spec.Selector.MatchLabels = map[string]string{kube.AgentLabel: "a"} // no copy, but a choice
	child.Spec.Template.Labels = child.Spec.Selector.MatchLabels
	child, err := a.fenced.AppsV1().Deployments(a.ns).Create(ctx, child, metav1.CreateOptions{})
	ok(t, err)
	if child.Spec.Template.Labels[kube.AgentLabel] != "a" {
		t.Errorf("a mark that was set on purpose is gone: %v", child.Spec.Template.Labels)
	}
}

func TestAnObjectThatSelectsByCopiedMarksCanStillBeUpdated(t *testing.T) {
	t.Parallel()
	a := newWorld(t).join("a")
	ctx, claim := a.make("parent")
	child := a.deployment("child")
	child.Labels = map[string]string{kube.AgentLabel: "a", kube.ParentLabel: marks.ParentValue(claim.Object())}
	child.Spec.Selector.MatchLabels = map[string]string{kube.AgentLabel: "a", kube.TokenLabel: "7"}
	child.Spec.Template.Labels = child.Spec.Selector.MatchLabels
	child, err := a.plain.AppsV1().Deployments(a.ns).Create(ctx, child, metav1.CreateOptions{})
	ok(t, err)
	child.Spec.Replicas = new(int32(3))
	child, err = a.fenced.AppsV1().Deployments(a.ns).Update(ctx, child, metav1.UpdateOptions{})
	if ok(t, err); *child.Spec.Replicas != 3 {
		t.Errorf("got %v", child.Spec)
	}
}
