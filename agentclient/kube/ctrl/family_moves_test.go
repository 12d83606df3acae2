package ctrl_test

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
)

// passDown changes a parent, and waits until both its controller and its child's have acted on that.
func (w *world) passDown(name, want string) {
	w.Helper()
	w.must(w.user.Patch(w.Context(), w.get(name), patchOf(`{"data":{"want":%q}}`, want)))
	w.await("the child has "+want, func() bool { return string(w.secret(name).Data["have"]) == want })
}

func TestAnAdoptedChildFollowsItsParentToAnotherAgent(t *testing.T) {
	t.Parallel()
	for name, kinds := range map[string][]client.Object{"whole caches": nil, "sharded caches": parentsAndChildren} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.shardedKinds = kinds
			for _, team := range []string{"blue", "green"} {
				ours := func(parent metav1.Object) bool { return parent.GetLabels()["team"] == team }
				w.launch(sharded(team, team),
					spec{options: ctrl.Options{Adopt: ours}, owns: &corev1.Secret{}, build: passOn},
					spec{kind: &corev1.Secret{}, options: ctrl.Options{AdoptChildren: true}, build: echoSecret})
			}
			w.create("web")
			for i, team := range []string{"blue", "green", "blue"} {
				w.label("web", "team", team)
				w.await(team+" has both", func() bool {
					holders := w.holders()
					return holders["ConfigMap/web"] == team && holders["Secret/web"] == team
				})
				w.passDown("web", fmt.Sprint(i+2))
			}
		})
	}
}

func TestAnAdoptionOutlastsTheShardedCache(t *testing.T) {
	w := newWorld(t)
	launch := func(name string, kinds []client.Object) *process {
		w.shardedKinds = kinds
		return w.launch(sharded("blue", name),
			spec{options: adoptAll, owns: &corev1.Secret{}, build: passOn}, spec{kind: &corev1.Secret{}, options: adoptAll, build: echoSecret})
	}
	old := launch("old", parentsAndChildren)
	w.create("web")
	w.passDown("web", "2")
	launch("new", nil)
	old.stop()
	w.await("the new replica has stamped the child", func() bool { return w.secret("web").Labels[holderLabel] == "" })
	w.passDown("web", "3")
	w.passDown("web", "4")
}

// countChildren notes how many Secrets a list finds for a parent. It makes one that outlasts the parent.
func (d *diary) countChildren(c client.Client) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		var children corev1.SecretList
		if err := c.Get(ctx, request.NamespacedName, &corev1.ConfigMap{}); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		if err := c.List(ctx, &children); err != nil {
			return reconcile.Result{}, err
		}
		d.note(fmt.Sprint(len(children.Items)))
		child := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, Name: request.Name}}
		return reconcile.Result{}, client.IgnoreAlreadyExists(c.Create(ctx, child))
	})
}

func TestARecreatedParentFindsTheChildThatItLeft(t *testing.T) {
	w := newWorld(t)
	w.shardedKinds = parentsAndChildren
	var first, second diary
	a := w.launch(sharded("blue", "a"), spec{options: adoptAll, build: first.countChildren})
	web := w.create("web")
	w.await("the child is made", func() bool { return w.secret("web").Name != "" })
	w.must(w.user.Delete(t.Context(), web))
	w.awaitFree("web")
	a.stop()
	w.launch(sharded("blue", "b"), spec{options: adoptAll, build: second.countChildren})
	w.create("web")
	w.await("it is reconciled", func() bool { return len(second.all()) > 0 })
	if got := second.all()[0]; got != "1" {
		t.Errorf("it found %s children", got)
	}
}

func TestAnAspectLeavesAnotherOperatorsChildrenAlone(t *testing.T) {
	w := newWorld(t)
	w.shardedKinds = parentsAndChildren
	name := w.createFamilies(1)[0]
	var d diary
	w.launch(sharded("backup", "a"), spec{options: ctrl.Options{Adopt: ctrl.AdoptAll, Aspect: "backup"}, build: d.listen})
	w.awaitNote(&d, name)
	if labels := w.secret(name).Labels; labels[kube.AgentLabel] != "" {
		t.Errorf("the child has %v", labels)
	}
}

func TestAnObjectThatIsBeingDeletedIsKeptWhateverAdoptSays(t *testing.T) {
	w := newWorld(t)
	const finalizer = "example.com/clean-up"
	alive := func(obj metav1.Object) bool { return obj.GetDeletionTimestamp() == nil }
	w.launch(sharded("blue", "a"), spec{options: ctrl.Options{Adopt: alive}, build: func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			var object corev1.ConfigMap
			if err := c.Get(ctx, request.NamespacedName, &object); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			if alive(&object) && controllerutil.AddFinalizer(&object, finalizer) || !alive(&object) && controllerutil.RemoveFinalizer(&object, finalizer) {
				return reconcile.Result{}, c.Update(ctx, &object)
			}
			return reconcile.Result{}, nil
		})
	}})
	web := w.create("web")
	w.await("it has the finalizer", func() bool { return len(w.get("web").Finalizers) > 0 })
	w.must(w.user.Delete(t.Context(), web))
	w.await("it is gone", func() bool { return w.user.Get(t.Context(), client.ObjectKeyFromObject(web), web) != nil })
}
