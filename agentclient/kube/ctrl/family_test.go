package ctrl_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
)

// passOn copies a ConfigMap's "want" to a Secret of the same name.
func passOn(c client.Client) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		var parent corev1.ConfigMap
		if err := c.Get(ctx, request.NamespacedName, &parent); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		child := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: parent.Namespace, Name: parent.Name}}
		_, err := controllerutil.CreateOrUpdate(ctx, c, child, func() error {
			child.Data = map[string][]byte{"want": []byte(parent.Data["want"]), "have": child.Data["have"]}
			return controllerutil.SetControllerReference(&parent, child, c.Scheme())
		})
		return reconcile.Result{}, err
	})
}

func echoSecret(c client.Client) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		var secret corev1.Secret
		if err := c.Get(ctx, request.NamespacedName, &secret); err != nil || string(secret.Data["have"]) == string(secret.Data["want"]) {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		secret.Data["have"] = secret.Data["want"]
		return reconcile.Result{}, c.Update(ctx, &secret)
	})
}

func (w *world) secret(name string) (secret corev1.Secret) {
	w.must(client.IgnoreNotFound(w.user.Get(w.Context(), client.ObjectKey{Name: name}, &secret)))
	return secret
}

func TestAChildReachesItsOwnControllerOnItsParentsReplica(t *testing.T) {
	t.Parallel()
	for name, kinds := range map[string][]client.Object{"whole caches": nil, "sharded caches": parentsAndChildren} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.shardedKinds = kinds
			names := append(w.createFamilies(12), w.create("new").Name)
			for _, member := range []string{"a", "b"} {
				byShop := func(parent metav1.Object) string { return parent.GetAnnotations()["shop"] }
				w.launch(sharded("blue", member),
					spec{options: ctrl.Options{Adopt: ctrl.AdoptAll, ShardKey: byShop}, owns: &corev1.Secret{}, build: passOn},
					spec{kind: &corev1.Secret{}, options: ctrl.Options{AdoptChildren: true}, build: echoSecret})
			}
			awaitTogether := func(want string, replicas int) {
				t.Helper()
				w.await(fmt.Sprint("each child has ", want, ", on its parent's replica"), func() bool {
					holders := w.holders()
					return len(slices.Compact(slices.Sorted(maps.Values(holders)))) == replicas && !slices.ContainsFunc(names, func(name string) bool {
						return string(w.secret(name).Data["have"]) != want || holders["Secret/"+name] == "" || holders["Secret/"+name] != holders["ConfigMap/"+name]
					})
				})
			}
			awaitTogether("1", 2)

			w.must(w.user.Delete(t.Context(), new(w.secret("new"))))
			for _, name := range names {
				w.must(w.user.Patch(t.Context(), w.get(name), patchOf(`{"metadata":{"annotations":{"shop":"The Corner Shop"}},"data":{"want":"2"}}`)))
			}
			awaitTogether("2", 1)
		})
	}
}

func TestAChildIsLeftToItsParentUnlessItIsToBeAdopted(t *testing.T) {
	t.Parallel()
	unwanted := func(child metav1.Object) bool { return child.GetName() != "web" && child.GetLabels()["leave"] == "" }
	for name, options := range map[string]ctrl.Options{"by default": adoptAll, "if Adopt says no": {AdoptChildren: true, Adopt: unwanted}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var d diary
			w.launch(sharded("blue", "a"), spec{options: adoptAll, build: passOn}, spec{kind: &corev1.Secret{}, options: options, build: d.listen})
			w.create("web")
			w.await("the child is made", func() bool { return w.secret("web").Name != "" })
			w.must(w.user.Create(t.Context(), &corev1.Secret{ObjectMeta: w.meta("later")}))
			w.awaitNote(&d, "later")
			if holder := w.holders()["Secret/web"]; d.has("web") || holder != "" {
				t.Errorf("the child is held by %q, and its kind's reconciler saw %q", holder, d.all())
			}
			if !options.AdoptChildren {
				return
			}
			w.create("db")
			w.awaitNote(&d, "db")
			w.must(w.user.Patch(t.Context(), new(w.secret("db")), patchOf(`{"metadata":{"labels":{"leave":"yes"}}}`)))
			w.await("the child is let go", func() bool { return w.holders()["Secret/db"] == "" })
			if child, parent := w.secret("db").Labels, w.get("db").Labels; child[kube.TokenLabel] != parent[kube.TokenLabel] || child[kube.ParentLabel] == "" {
				t.Errorf("the child has %v, want the marks that it had from %v", child, parent)
			}
		})
	}
}

func TestAClaimsWeightFollowsItsObject(t *testing.T) {
	w := newWorld(t)
	var d diary
	w.launch(sharded("blue", "a"), spec{build: d.listen, options: ctrl.Options{
		Adopt: ctrl.AdoptAll, Weight: func(obj client.Object) int32 { return 1000 * int32(len(obj.(*corev1.ConfigMap).Data["want"])) },
	}})
	web := w.create("web")
	for length, want := range map[int]int32{3: 3000, 0: 1, 2000: 1_000_000} {
		w.must(w.user.Patch(t.Context(), web, patchOf(`{"data":{"want":%q}}`, strings.Repeat("x", length))))
		w.await(fmt.Sprint("the weight is ", want), func() bool { return w.claim("web").GetWeight() == want })
	}
}

func TestAWriteToASharedObjectDoesNotMakeItAChild(t *testing.T) {
	w := newWorld(t)
	shared := &corev1.Secret{ObjectMeta: w.meta("shared")}
	w.must(w.user.Create(t.Context(), shared))
	w.launch(agentclient.MemberConfig{Agent: "blue"}, spec{options: adoptAll, build: func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, c.Patch(ctx, shared.DeepCopy(), patchOf(`{"stringData":{%q:"here"}}`, request.Name))
		})
	}})
	w.createMany(2)
	w.await("both parents have written to it", func() bool { return len(w.secret("shared").Data) == 2 })
	if labels := w.secret("shared").Labels; len(labels) > 0 {
		t.Errorf("the shared object has the labels %v", labels)
	}
}

func TestAReconcileCostsNoCallBeyondItsOwnWrites(t *testing.T) {
	w := newWorld(t)
	w.create("web")
	p := w.launch(agentclient.MemberConfig{Agent: "blue"}, spec{options: adoptAll, build: func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			var object corev1.ConfigMap
			if err := c.Get(ctx, request.NamespacedName, &object); err != nil || object.Data["want"] != "1" {
				return reconcile.Result{}, err
			}
			for _, step := range []string{"2", "3", "4"} {
				if step == "4" { // the version that the fence remembers is now out of date
					if err := w.user.Patch(ctx, object.DeepCopy(), patchOf(`{"data":{"other":"yes"}}`)); err != nil {
						return reconcile.Result{}, err
					}
				}
				if err := c.Patch(ctx, &object, patchOf(`{"data":{"want":%q}}`, step)); err != nil {
					w.Errorf("step %s: %v", step, err)
				}
			}
			return reconcile.Result{}, nil
		})
	}})
	w.await("all steps are taken", func() bool { return w.get("web").Data["want"] == "4" })
	const stamp, twoWrites, oneAfterAConflict = "PATCH", " PATCH PATCH", " PATCH GET PATCH"
	if got := p.calls("/configmaps/web"); got != stamp+twoWrites+oneAfterAConflict {
		t.Errorf("the calls were %s", got)
	}
}
