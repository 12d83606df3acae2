package bridge

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-cp/tenure/agentclient/kube"
)

// keepResetting is a controller that patches the labels whenever they name agent a. It counts how often.
func (w *world) keepResetting(labels string) *atomic.Int64 {
	var resets atomic.Int64
	configMaps := w.kube.CoreV1().ConfigMaps(w.namespace)
	w.background(func(ctx context.Context) error {
		watcher, err := configMaps.Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return err
		}
		for event := range watcher.ResultChan() {
			object, ok := event.Object.(*corev1.ConfigMap)
			if !ok || object.Labels[kube.AgentLabel] != "a" {
				continue
			}
			patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"labels":%s}}`, object.ResourceVersion, labels)
			if _, err := configMaps.Patch(ctx, object.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "gitops"}); err == nil {
				resets.Add(1)
			}
		}
		return nil
	})
	return &resets
}

func TestBridgeBacksOffFromAControllerThatResetsLabels(t *testing.T) {
	for name, test := range map[string]struct{ labels, resetter string }{
		"overwritten": {`{"tenure.internal/agent":"copied"}`, `(field manager "gitops")`},
		"removed":     {`null`, `(probably field manager "gitops")`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			web := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Data: map[string]string{"a": "1"}}
			w.ok(w.kube.CoreV1().ConfigMaps(w.namespace).Create(t.Context(), web, metav1.CreateOptions{FieldManager: "gitops"}))
			resets := w.keepResetting(test.labels)
			r := w.start("configmaps")
			began := time.Now()
			w.give("a", "", "ConfigMap")
			w.await("true", func() string { return fmt.Sprint(resets.Load() >= immediateWrites+2) })
			if took := time.Since(began); took < 3*firstResetPause {
				t.Errorf("the label was written %d times in %s, with no pause", resets.Load(), took)
			}
			w.await("web Warning LabelReset x1: The label tenure.internal/agent keeps being reset "+test.resetter, w.events)
			if log := r.log.String(); strings.Count(log, "gitops") != 1 {
				t.Errorf("want one warning that names the controller, got:\n%s", log)
			}
			w.give("b", "", "ConfigMap")
			w.await("[b/]", w.marks("web"))
		})
	}
}

func TestStreakPausesGrowAndEnd(t *testing.T) {
	var s labelWrites
	var pauses []int
	now := time.Unix(0, 0)
	for range 100 {
		s = s.at("a", now).written(now)
		pauses = append(pauses, int(s.due.Sub(now).Seconds()))
		now = s.due
	}
	want := append([]int{0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128, 256}, slices.Repeat([]int{300}, 88)...)
	if !slices.Equal(pauses, want) {
		t.Errorf("the pauses are %v seconds, want %v", pauses, want)
	}
	if got := s.at("b", now.Add(-time.Minute)); got != (labelWrites{agent: "b"}) {
		t.Errorf("a new owner continues the count %v", got)
	}
	if got := s.at("a", now.Add(stableTime+1)); got != (labelWrites{agent: "a"}) {
		t.Errorf("a label that lasted continues the count %v", got)
	}
}

func TestCulpritOfARemoval(t *testing.T) {
	at := func(manager string, second int64, subresource string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: manager, Time: new(metav1.Unix(second, 0)), Subresource: subresource}
	}
	ours := []metav1.ManagedFieldsEntry{at(component, 9, ""), at(holdersManager, 9, ""), at("kubelet", 9, "status")}
	others := []metav1.ManagedFieldsEntry{{Manager: "timeless"}, at("c", 1, ""), at("a", 4, ""), at("a", 3, ""), at("b", 2, "")}
	if got := resetterIn(ours); !strings.Contains(got, "audit log") {
		t.Errorf("with no suspect, got %q", got)
	}
	if got, want := resetterIn(slices.Concat(ours, others)), `probably field manager "a" or "b" or "c"`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
