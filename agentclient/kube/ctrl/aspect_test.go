package ctrl_test

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
)

func TestUnrelatedOperatorsEachReconcileEveryObject(t *testing.T) {
	w := newWorld(t)
	w.shardedKinds = []client.Object{&corev1.ConfigMap{}}
	longest := strings.Repeat("x", 63)
	agents := map[string]string{"owner": "", "backup": "backup", longest: longest} // and their aspects
	for agent, aspect := range agents {
		w.launch(sharded(agent, "a"), spec{options: ctrl.Options{Adopt: ctrl.AdoptAll, Aspect: aspect}, build: func(c client.Client) reconcile.Reconciler {
			return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
				var object corev1.ConfigMap
				if err := c.Get(ctx, request.NamespacedName, &object); err != nil || object.Data[agent] != "" {
					return reconcile.Result{}, err
				}
				object.Data[agent], object.Labels = "done", nil
				return reconcile.Result{}, c.Update(ctx, &object)
			})
		}})
	}
	w.create("web")
	w.await("every operator has written", func() bool { return len(w.get("web").Data) == 1+len(agents) })
	const marksEach = 4 // agent, token, adopted and holder
	labels := w.get("web").Labels
	if len(labels) != marksEach*len(agents) || labels[kube.AgentLabel] != "owner" || labels[kube.AgentLabel+".backup"] != "backup" || len(w.claims()) != len(agents) {
		t.Errorf("the object has the labels %v, and the claims %v", labels, w.claims())
	}
}

func TestAControllerThatOnlyWatchesNeedsNoRightToPatch(t *testing.T) {
	w := newWorld(t)
	w.must(w.user.Create(t.Context(), &rbacv1.Role{ObjectMeta: w.meta("read"), Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list", "watch"}},
	}}))
	w.must(w.user.Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: w.meta("read"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "read"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "reader"}},
	}))
	w.rest = func(config *rest.Config) { config.Impersonate.UserName = "reader" }
	diaries := map[string]*diary{"a": {}, "b": {}}
	var last *process
	for name, d := range diaries {
		last = w.launch(sharded("audit", name), spec{build: d.listen, options: ctrl.Options{
			WatchOnly: true, Aspect: "audit", Adopt: func(obj metav1.Object) bool { return obj.GetLabels()["audit"] != "no" },
		}})
	}
	names := w.createMany(20)
	w.await("each object's holder has reconciled it", func() bool {
		holders := w.holders()
		for _, name := range names {
			if d := diaries[holders["ConfigMap/"+name]]; d == nil || !d.has(name) {
				return false
			}
		}
		return len(diaries["a"].all()) > 0 && len(diaries["b"].all()) > 0
	})
	w.label(names[0], "audit", "no")
	w.must(w.user.Delete(t.Context(), w.get(names[1])))
	w.await("two claims have ended", func() bool { return len(w.claims()) == len(names)-2 })
	err := last.guards[0].Touch(t.Context(), client.ObjectKey{Namespace: w.namespace, Name: names[0]})
	if w.writes.Load() != 0 || err == nil || !strings.Contains(err.Error(), "only watches") {
		t.Errorf("it sent %d writes, and a touch gave %v", w.writes.Load(), err)
	}
}
