package ctrl_test

import (
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
	"github.com/tenure-cp/tenure/server/servertest"
)

const holderLabel = "tenure.internal/holder.blue"

var parentsAndChildren = []client.Object{&corev1.ConfigMap{}, &corev1.Secret{}}

// createFamilies makes objects that each have a Secret, as an operator has left them from before it had Tenure.
func (w *world) createFamilies(n int) []string {
	names := w.createMany(n)
	for _, name := range names {
		child := &corev1.Secret{ObjectMeta: w.meta(name)}
		child.Labels = map[string]string{"of": name}
		w.must(controllerutil.SetControllerReference(w.get(name), child, scheme.Scheme))
		w.must(w.user.Create(w.Context(), child))
	}
	return names
}

// inspect fails the test if the cache's lists lack the object or its child. It notes each reconcile as MEMBER/OBJECT.
func (w *world) inspect(d *diary, member string) spec {
	return spec{options: adoptAll, owns: &corev1.Secret{}, build: func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			var parents corev1.ConfigMapList
			var children corev1.SecretList
			_, _ = c.List(ctx, &parents), c.List(ctx, &children, client.MatchingLabels{"of": request.Name})
			hasParent := slices.ContainsFunc(parents.Items, func(parent corev1.ConfigMap) bool { return parent.Name == request.Name })
			if (!hasParent || len(children.Items) != 1) && ctx.Err() == nil {
				w.Errorf("%s finds %s: %t, with %d children", member, request.Name, hasParent, len(children.Items))
			}
			d.note(member + "/" + request.Name)
			return reconcile.Result{}, nil
		})
	}}
}

// awaitShares waits until each process has reconciled a share of n objects, and caches those and their children alone.
func (w *world) awaitShares(d *diary, n int, processes map[string]*process) {
	w.Helper()
	w.await("each replica caches its share", func() bool {
		holders, total := w.holders(), 0
		for name, p := range processes {
			var parents corev1.ConfigMapList
			var children corev1.SecretList
			if p.GetCache().List(w.Context(), &parents) != nil || p.GetCache().List(w.Context(), &children) != nil {
				return false
			}
			if len(parents.Items) == 0 || len(children.Items) != len(parents.Items) {
				return false
			}
			for i, parent := range parents.Items {
				if holders["ConfigMap/"+parent.Name] != name || holders["ConfigMap/"+children.Items[i].Name] != name || !d.has(name+"/"+parent.Name) {
					return false
				}
			}
			total += len(parents.Items)
		}
		return total == n
	})
}

type slowReader struct{ io.ReadCloser }

func (r slowReader) Read(into []byte) (int, error) {
	n, err := r.ReadCloser.Read(into)
	time.Sleep(5 * time.Millisecond)
	return n, err
}

// slowSecrets has the cache of children lag behind that of their parents.
func slowSecrets(config *rest.Config) {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			if err == nil && r.URL.Query().Has("watch") && strings.HasSuffix(r.URL.Path, "/secrets") {
				response.Body = slowReader{response.Body}
			}
			return response, err
		})
	})
}

func TestEachReplicaCachesItsShareAndMissesNothingThatMoved(t *testing.T) {
	w := newWorld(t)
	w.shardedKinds, w.rest = parentsAndChildren, slowSecrets
	const objects = 40
	w.createFamilies(objects)
	var d diary
	long := strings.Repeat("a-name-that-fits-no-label-", 4)
	processes := map[string]*process{}
	for _, name := range []string{"a", long} {
		processes[name] = w.launch(sharded("blue", name), w.inspect(&d, name))
		w.awaitShares(&d, objects, processes)
	}
	for object, holder := range w.holders() {
		name := strings.TrimPrefix(object, "ConfigMap/")
		if got := processes[long].calls("/configmaps/"+name) + ", " + processes[long].calls("/secrets/"+name); holder == long && got != "GET PATCH, PATCH" {
			t.Errorf("the move of %s and its child took %s", name, got)
		}
	}
	processes["a"].stop()
	delete(processes, "a")
	w.awaitShares(&d, objects, processes)
}

func TestLostMarksDoNotLoseAnObjectOrItsChild(t *testing.T) {
	w := newWorld(t)
	w.shardedKinds = parentsAndChildren
	name := w.createFamilies(1)[0]
	var d diary
	w.launch(sharded("blue", "a"), spec{options: adoptAll, build: d.build})
	for _, object := range []client.Object{&corev1.ConfigMap{ObjectMeta: w.meta(name)}, &corev1.Secret{ObjectMeta: w.meta(name)}} {
		labelled := func() bool {
			w.must(w.user.Get(t.Context(), client.ObjectKeyFromObject(object), object))
			return object.GetLabels()[holderLabel] == "a"
		}
		w.await("it is labelled", labelled)
		w.must(w.user.Patch(t.Context(), object, patchOf(`{"metadata":{"labels":null}}`)))
		w.await("it is labelled again", labelled)
	}
	if d.has(name + " gone") {
		t.Error("the reconciler missed the object")
	}
	w.must(w.user.Delete(t.Context(), w.get(name)))
	w.awaitNote(&d, name+" gone")
	w.awaitFree(name)
}

func TestAShardedCacheKeepsItsOptionsAndGetsWhatIsOutsideItsShare(t *testing.T) {
	w := newWorld(t)
	w.shardedKinds = parentsAndChildren
	w.options.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Label: labels.SelectorFromSet(labels.Set{"team": "blue"})}}
	var d diary
	p := w.launch(sharded("blue", "a"), spec{options: adoptAll, build: d.build})
	w.must(w.user.Create(t.Context(), &corev1.Secret{ObjectMeta: w.meta("users")}))
	w.must(w.user.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: w.meta("whole")}))
	w.create("unselected")
	w.create("web")
	w.label("web", "team", "blue")
	w.awaitNote(&d, "web")

	get := func(name string, into client.Object) error {
		return p.GetClient().Get(t.Context(), client.ObjectKey{Namespace: w.namespace, Name: name}, into)
	}
	w.must(get("users", &corev1.Secret{}))
	w.must(get("whole", &corev1.ServiceAccount{}))
	if err := get("unselected", &corev1.ConfigMap{}); !apierrors.IsNotFound(err) || d.has("unselected") || p.calls("/whole") != "" {
		t.Errorf("an object outside the selector gave %v, the reconciler saw %q, and a whole kind cost %q", err, d.all(), p.calls("/whole"))
	}
	w.label("web", "team", "green")
	w.awaitNote(&d, "web gone")
	w.awaitFree("web")
	w.label("web", "team", "blue")
	w.await("it is taken again", func() bool { return w.holders()["ConfigMap/web"] == "a" })
}

func TestOwnershipIsRebuiltFromTheMarksAfterTheStoreIsLost(t *testing.T) {
	t.Parallel()
	for name, kinds := range map[string][]client.Object{"whole caches": nil, "sharded caches": parentsAndChildren} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.shardedKinds = kinds
			names := w.createFamilies(5)
			var before, after, rival diary
			first := w.launch(sharded("blue", "old"), spec{options: adoptAll, build: before.listen})
			for _, name := range names {
				w.awaitNote(&before, name)
			}
			first.stop()

			w.server = servertest.Start(t)
			w.operator = w.connect(w.server.GRPCAddr())
			w.launch(sharded("green", "rival"), spec{build: rival.listen})
			w.launch(sharded("blue", "new"), spec{build: after.listen}) // with no Adopt, only the marks say what is its own
			for _, name := range names {
				w.awaitNote(&after, name)
			}
			if holders := slices.Compact(slices.Sorted(maps.Values(w.holders()))); len(rival.all()) > 0 || !slices.Equal(holders, []string{"new"}) {
				t.Errorf("the holders are %v, and the rival saw %q", holders, rival.all())
			}
		})
	}
}

func TestMistakesWithAShardedCacheAreNamed(t *testing.T) {
	w := newWorld(t)
	config := sharded("blue", "a")
	build := func(config agentclient.MemberConfig, kinds ...client.Object) error {
		_, err := manager.New(cluster.RESTConfig(), manager.Options{NewCache: ctrl.ShardedCache(config, kinds...)})
		return err
	}
	guard := func(options manager.Options, joinAs agentclient.MemberConfig, guards ...ctrl.Options) error {
		options.NewCache = ctrl.ShardedCache(config, &corev1.ConfigMap{})
		member, err := ctrl.Join(w.newManager(options), w.operator, joinAs)
		for i := 0; err == nil && i < len(guards); i++ {
			_, err = member.Guard(&corev1.ConfigMap{}, guards[i])
		}
		return err
	}
	for want, err := range map[string]error{
		"Mode to SHARDED":   build(agentclient.MemberConfig{Agent: "blue", Name: "a"}, &corev1.Secret{}),
		"member's Name":     build(sharded("blue", ""), &corev1.Secret{}),
		"agent":             build(sharded("Blue!", "a"), &corev1.Secret{}),
		"needs kinds":       build(config),
		"Secret twice":      build(config, &corev1.Secret{}, &corev1.Secret{}),
		"manager's scheme":  build(config, &metav1.PartialObjectMetadata{}),
		"same MemberConfig": guard(manager.Options{}, sharded("blue", "b")),
		"only watches":      guard(manager.Options{}, config, ctrl.Options{WatchOnly: true}),
		"two aspects":       guard(manager.Options{}, config, ctrl.Options{Aspect: "dns"}, ctrl.Options{Aspect: "backup"}),
		"dry run":           guard(manager.Options{Client: client.Options{DryRun: new(true)}}, config, adoptAll),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
