package ctrl_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// onlyCreations hides every update and deletion.
var onlyCreations = []builder.ForOption{builder.WithPredicates(predicate.Funcs{
	UpdateFunc: func(event.UpdateEvent) bool { return false }, DeleteFunc: func(event.DeleteEvent) bool { return false },
})}

func team(name string) ctrl.Options {
	return ctrl.Options{Adopt: func(obj metav1.Object) bool { return obj.GetLabels()["team"] == name }}
}

func TestWhatPredicatesHideNeverReachesTheReconciler(t *testing.T) {
	w := newWorld(t)
	var d diary
	visible := predicate.NewPredicateFuncs(func(obj client.Object) bool { return !strings.HasPrefix(obj.GetName(), "hidden") })
	w.create("hidden-but-ours")
	w.reserve(w.object("hidden-but-ours"), "blue")
	w.label("hidden-but-ours", kube.AgentLabel, "blue")
	w.label("hidden-but-ours", kube.TokenLabel, "1")
	w.launch(memberOf("blue"), spec{options: adoptAll, with: []builder.ForOption{builder.WithPredicates(visible)}, build: d.listen})
	w.await("the agent's object is held", func() bool { return w.claim("hidden-but-ours").GetState() == tenurev1.Claim_HELD })
	w.must(w.user.Delete(t.Context(), w.create("hidden")))
	w.must(w.user.Delete(t.Context(), w.get("hidden-but-ours")))
	w.awaitFree("hidden-but-ours")
	w.create("web")
	w.awaitNote(&d, "web")
	if seen := slices.Compact(d.all()); len(seen) != 1 || len(w.claim("hidden").GetHistory()) > 0 {
		t.Errorf("the reconciler saw %q, and the hidden object's claim is %v", seen, w.claim("hidden"))
	}
}

func TestAForeignDeletionNeverReachesTheReconciler(t *testing.T) {
	w := newWorld(t)
	var d diary
	w.launch(memberOf("blue"), spec{options: team("blue"), build: d.listen})
	w.create("web")
	w.label("web", "team", "blue")
	w.awaitNote(&d, "web")
	for i := range 20 { // each is gone before the controller has looked at it
		w.must(w.user.Delete(t.Context(), w.create(fmt.Sprint("foreign-", i))))
	}
	w.create("later")
	w.label("later", "team", "blue")
	w.awaitNote(&d, "later")
	if slices.ContainsFunc(d.all(), func(name string) bool { return strings.HasPrefix(name, "foreign") }) {
		t.Errorf("the reconciler saw %q", d.all())
	}
}

func TestARelabelledObjectMovesToTheOtherAgent(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kinds []client.Object
		with  []builder.ForOption
	}{
		"whole caches":       {},
		"sharded caches":     {kinds: parentsAndChildren},
		"updates are hidden": {with: onlyCreations},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.shardedKinds = c.kinds
			w.create("web")
			w.label("web", "team", "blue")
			for _, agent := range []string{"blue", "green"} {
				w.launch(sharded(agent, agent), spec{options: team(agent), with: c.with, build: passOn})
			}
			awaitWith := func(agent string) {
				t.Helper()
				w.await(agent+" has the object", func() bool {
					return w.get("web").Labels[kube.AgentLabel] == agent && w.claim("web").GetAgent() == agent
				})
				if c.kinds != nil {
					w.await(agent+" has the child", func() bool { return w.secret("web").Labels["tenure.internal/holder."+agent] == agent })
				}
			}
			awaitWith("blue")
			w.label("web", "team", "green")
			awaitWith("green")
			w.relabel("web", map[string]string{"team": "blue"}) // this drops the marks
			awaitWith("blue")
			w.label("web", "team", "none")
			w.awaitFree("web")
			if labels := w.get("web").Labels; len(labels) != 1 {
				t.Errorf("an object that was let go has the labels %v", labels)
			}
		})
	}
}

func TestATransferredObjectStaysThoughAdoptSaysNo(t *testing.T) {
	w := newWorld(t)
	var blue, green diary
	w.launch(sharded("blue", "a"), spec{options: team("blue"), build: blue.listen})
	first := w.launch(sharded("green", "a"), spec{options: team("green"), build: green.listen})
	w.create("web")
	w.label("web", "team", "blue")
	w.awaitNote(&blue, "web")
	_, err := w.operator.Transfer(t.Context(), w.object("web"), w.claim("web").GetEtag(), agentclient.Successor{Agent: "green"})
	w.must(err)
	w.awaitNote(&green, "web")
	first.stop()
	var next diary
	w.launch(sharded("green", "b"), spec{options: team("green"), build: next.listen})
	w.awaitNote(&next, "web")
}

func TestATouchOnAnyReplicaReachesTheHolder(t *testing.T) {
	t.Parallel()
	for name, kinds := range map[string][]client.Object{"whole caches": nil, "sharded caches": parentsAndChildren} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.shardedKinds = kinds
			var d diary
			a := w.launch(sharded("blue", "a"), spec{options: adoptAll, with: onlyCreations, build: d.listen})
			w.launch(sharded("blue", "b"), spec{options: adoptAll, with: onlyCreations, build: d.listen})
			for _, name := range w.createMany(30) {
				w.awaitNote(&d, name)
				before := d.count(name)
				w.must(a.guards[0].Touch(t.Context(), client.ObjectKey{Namespace: w.namespace, Name: name}))
				w.await(name+" is reconciled again", func() bool { return d.count(name) > before })
			}
			if err := a.guards[0].Touch(t.Context(), client.ObjectKey{Namespace: w.namespace, Name: "absent"}); !apierrors.IsNotFound(err) {
				t.Errorf("touching an absent object gave %v", err)
			}
		})
	}
}

func TestOnlyMetadataStaysSo(t *testing.T) {
	w := newWorld(t)
	var d diary
	p := w.launch(memberOf("blue"), spec{
		options: ctrl.Options{Adopt: ctrl.AdoptAll, OnlyMetadata: true}, with: []builder.ForOption{builder.OnlyMetadata}, build: d.listen,
	})
	w.create("web")
	w.awaitNote(&d, "web")
	w.must(w.user.Delete(t.Context(), &corev1.ConfigMap{ObjectMeta: w.meta("web")}))
	w.awaitFree("web")
	p.stop()
	lists := 0
	for _, r := range p.requests {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/configmaps") {
			lists++
			if !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
				t.Errorf("%s asks for %s", r.URL, r.Header.Get("Accept"))
			}
		}
	}
	if lists == 0 {
		t.Error("no list or watch was recorded")
	}
}
