package ctrl_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tenure-cp/tenure/agentclient"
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
			var d, log diary
			w.options = manager.Options{Cache: test.cache, Logger: funcr.New(func(_, line string) { log.note(line) }, funcr.Options{})}
			object := agentclient.Object{Kind: "ConfigMap", Namespace: test.namespace, Name: test.name}
			w.reserve(object, "reach") // its cache has the objects of other tests, which must not look like its own
			w.launch(memberOf("reach"), spec{build: d.build})
			w.await("the log says that the object is skipped", func() bool {
				return slices.ContainsFunc(log.all(), func(line string) bool { return strings.Contains(line, "cannot read it") })
			})
			if len(d.all()) > 0 {
				t.Errorf("the reconciler saw %q", d.all())
			}
			claim, err := w.operator.GetClaim(t.Context(), object)
			w.must(err)
			if claim.GetAgent() != "reach" || claim.GetMemberUid() != "" {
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
