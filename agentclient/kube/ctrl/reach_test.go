package ctrl_test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
)

func TestClaimOutOfReachIsSkippedAndKept(t *testing.T) {
	t.Parallel()
	everywhere := func() cache.Options {
		return cache.Options{ByObject: cacheOf(&corev1.ConfigMap{}, cache.AllNamespaces)}
	}
	for name, test := range map[string]struct {
		cache           cache.Options
		namespace, name string
	}{
		"another namespace": {namespace: "elsewhere", name: "web"},
		"no namespace":      {cache: everywhere(), name: "web"},
		"impossible name":   {cache: everywhere(), namespace: "default", name: "a/b"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			mgr := w.newManager(manager.Options{Cache: test.cache})
			member, err := ctrl.Join(mgr, w.operator, agentclient.MemberConfig{Agent: "blue"})
			w.must(err)
			guard, err := member.Guard(&corev1.ConfigMap{}, ctrl.Options{})
			w.must(err)
			var d diary
			wrapped, turns := guard.Wrap(d.build(guard.Client())), make(chan reconcile.Request, 1)
			w.must(builder.ControllerManagedBy(mgr).For(&corev1.ConfigMap{}).WatchesRawSource(guard.Source()).Complete(
				reconcile.Func(func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
					if request.Name == test.name && request.Namespace == test.namespace && len(turns) == 0 {
						turns <- request
					}
					return reconcile.Result{}, nil
				})))
			object := agentclient.Object{Kind: "ConfigMap", Namespace: test.namespace, Name: test.name}
			w.reserve(object, "blue")
			w.run(mgr)
			w.await("the claim is queued", func() bool { return len(turns) == 1 })

			if result, err := wrapped.Reconcile(t.Context(), <-turns); err != nil || !result.IsZero() || d.has(test.name) {
				t.Errorf("got %v and %v, and the reconciler saw %q; want the object skipped", result, err, d.notes)
			}
			claim, err := w.operator.GetClaim(t.Context(), object)
			w.must(err)
			if claim.GetAgent() != "blue" || claim.GetMemberUid() != "" {
				t.Errorf("the claim is %v, want it left reserved", claim)
			}
		})
	}
}

func cacheOf(kind client.Object, namespace string) map[client.Object]cache.ByObject {
	return map[client.Object]cache.ByObject{kind: {Namespaces: map[string]cache.Config{namespace: {}}}}
}

// reserve leaves a sticky claim with an agent, as a process that has stopped does.
func (w *world) reserve(object agentclient.Object, agent string) {
	member, err := w.operator.NewMember(agentclient.MemberConfig{Agent: agent})
	w.must(err)
	ctx, stop := context.WithCancel(w.Context())
	defer stop()
	done := make(chan error, 1)
	go func() { done <- member.Start(ctx) }()
	_, err = member.Acquire(ctx, object, agentclient.Sticky())
	w.must(err)
	stop()
	w.must(<-done)
}
