package ctrl_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

var adoptAll = ctrl.Options{Adopt: ctrl.AdoptAll}

// diary echoes, and notes each reconcile as the object's name, with " gone" if it was not found.
type diary struct {
	mu    sync.Mutex
	notes []string
}

func (d *diary) build(c client.Client) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		note := request.Name
		if apierrors.IsNotFound(c.Get(ctx, request.NamespacedName, &corev1.ConfigMap{})) {
			note += " gone"
		}
		d.note(note)
		return (&EchoReconciler{Client: c}).Reconcile(ctx, request)
	})
}

func (d *diary) has(note string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Contains(d.notes, note)
}

func (w *world) awaitNote(d *diary, note string) {
	w.Helper()
	w.await("the reconciler sees "+note, func() bool { return d.has(note) })
}

func (w *world) awaitFree(name string) {
	w.Helper()
	w.await(name+" is free", func() bool { return w.claim(name).GetState() == tenurev1.Claim_FREE })
}

func (w *world) relabel(name string, labels map[string]string) {
	object := w.get(name)
	patch := client.MergeFrom(object.DeepCopy())
	object.Labels = labels
	w.must(w.user.Patch(w.Context(), object, patch))
}

func TestRivalWaitsUntilTheObjectComesFree(t *testing.T) {
	w := newWorld(t)
	var first, second diary
	owner := w.start(agentclient.MemberConfig{Agent: "blue"}, adoptAll, first.build)
	w.create("web")
	w.awaitNote(&first, "web")
	w.start(agentclient.MemberConfig{Agent: "green"}, adoptAll, second.build)
	w.await("the rival has been refused", func() bool {
		for _, err := range w.operator.ListConflicts(t.Context(), agentclient.ConflictFilter{Agent: "green"}) {
			return err == nil
		}
		return false
	})
	if second.has("web") {
		t.Fatal("the rival reconciled a held object")
	}
	owner.stop()
	w.awaitNote(&second, "web")
	if agent := w.get("web").Labels[kube.AgentLabel]; agent != "green" {
		t.Errorf("the object is marked for %q, want green", agent)
	}
}

func TestStandbyTakesOverWhenItTurnsActive(t *testing.T) {
	w := newWorld(t)
	var d diary
	w.start(agentclient.MemberConfig{Agent: "blue", Mode: tenurev1.Agent_SINGLE_ACTIVE}, adoptAll, d.build)
	_, err := w.operator.Freeze(t.Context(), "blue", agentclient.Freeze{Duration: 2 * time.Second})
	w.must(err)
	w.create("web")
	w.awaitNote(&d, "web")
}

func TestDrainEndsTheContextAndFencesTheClient(t *testing.T) {
	w := newWorld(t)
	type call struct {
		ctx    context.Context
		client client.Client
	}
	calls := make(chan call, 1)
	w.start(agentclient.MemberConfig{Agent: "blue"}, adoptAll, func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			calls <- call{ctx, c}
			<-ctx.Done()
			return reconcile.Result{}, ctx.Err()
		})
	})
	var heir diary
	w.start(agentclient.MemberConfig{Agent: "green"}, ctrl.Options{}, heir.build)
	w.create("web")
	old := <-calls
	claim := w.claim("web")
	if got := ctrl.ClaimFrom(old.ctx).Token(); got != claim.GetToken() {
		t.Errorf("the reconciler has token %d, want %d", got, claim.GetToken())
	}
	_, err := w.operator.Transfer(t.Context(), w.object("web"), claim.GetEtag(), agentclient.Successor{Agent: "green"})
	w.must(err)
	w.awaitNote(&heir, "web")
	if cause := context.Cause(old.ctx); !errors.Is(cause, agentclient.ErrDrained) {
		t.Errorf("the context's cause is %v, want a drain", cause)
	}
	if err := old.client.Delete(context.WithoutCancel(old.ctx), w.get("web")); !errors.Is(err, agentclient.ErrStaleToken) {
		t.Errorf("the former holder's delete got %v, want a stale token", err)
	}
	if err := old.client.Delete(t.Context(), w.get("web")); !errors.Is(err, kube.ErrUnfenced) {
		t.Errorf("a delete outside a reconcile got %v, want it refused", err)
	}
}

func TestClaimEndsWithItsObject(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		mode    tenurev1.Agent_Mode
		acquire []agentclient.AcquireOption
	}{
		"plain":   {},
		"sticky":  {acquire: []agentclient.AcquireOption{agentclient.Sticky()}},
		"sharded": {mode: tenurev1.Agent_SHARDED},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var d diary
			start := func() *replica {
				return w.start(agentclient.MemberConfig{Agent: "blue", Mode: test.mode}, ctrl.Options{Adopt: ctrl.AdoptAll, Acquire: test.acquire}, d.build)
			}
			a, b := start(), start()
			for _, name := range []string{"held", "unheld", "kept"} {
				w.create(name)
				w.awaitNote(&d, name)
			}
			w.must(w.user.Delete(t.Context(), w.get("held")))
			w.awaitNote(&d, "held gone")
			w.awaitFree("held")

			a.stop()
			b.stop()
			w.must(w.user.Delete(t.Context(), w.get("unheld")))
			start()
			w.awaitFree("unheld")
			w.await("only the object that exists has a claim", func() bool {
				return len(w.claims()) == 1 && w.claim("kept").GetState() == tenurev1.Claim_HELD
			})
			if d.has("kept gone") || d.has("unheld gone") != (name != "plain") {
				t.Errorf("the reconciler saw %q", d.notes)
			}
		})
	}
}

func TestReconcilerMayMakeItsObjectAndAChild(t *testing.T) {
	w := newWorld(t)
	r := w.start(agentclient.MemberConfig{Agent: "blue", Mode: tenurev1.Agent_SHARDED}, adoptAll, func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			if request.Name == "child" {
				t.Error("the child was reconciled")
			}
			if request.Name != "web" {
				return reconcile.Result{}, nil
			}
			return reconcile.Result{}, errors.Join(
				client.IgnoreAlreadyExists(c.Create(ctx, &corev1.ConfigMap{ObjectMeta: w.meta("child")})),
				client.IgnoreAlreadyExists(c.Create(ctx, &corev1.ConfigMap{ObjectMeta: w.meta("web")})),
			)
		})
	})
	for _, name := range []string{"nothing", "web"} {
		r.requests <- event.GenericEvent{Object: &corev1.ConfigMap{ObjectMeta: w.meta(name)}}
	}
	w.await("the object is made", func() bool { return w.user.Get(t.Context(), client.ObjectKey{Name: "web"}, &corev1.ConfigMap{}) == nil })
	w.await("the absent object is let go", func() bool { return w.claim("nothing").GetReason() == tenurev1.Claim_RELEASED })
	w.create("later")
	w.await("a later object is stamped", func() bool { return w.get("later").Labels[kube.AgentLabel] == "blue" })
	for name, want := range map[string]int{"web": 1, "nothing": 2, "child": 0} {
		if history := w.claim(name).GetHistory(); len(history) != want {
			t.Errorf("%s changed hands %d times, want %d: %v", name, len(history), want, history)
		}
	}
}

func TestPolicyKeepsItsClaimUntilTheObjectIsForgotten(t *testing.T) {
	w := newWorld(t)
	var d diary
	w.start(agentclient.MemberConfig{Agent: "blue", Mode: tenurev1.Agent_SHARDED}, ctrl.Options{}, d.build)
	web := w.create("web")
	_, err := tenurev1.NewPolicyServiceClient(w.operator.Conn()).ApplyPolicies(t.Context(), &tenurev1.ApplyPoliciesRequest{
		Policies: []*tenurev1.Policy{{Name: "all", Agent: "blue", Selectors: []*tenurev1.Selector{{Kind: "ConfigMap"}}}},
	})
	w.must(err)
	_, err = tenurev1.NewObjectServiceClient(w.operator.Conn()).ReportObjects(t.Context(), &tenurev1.ReportObjectsRequest{
		Objects: []*tenurev1.ReportObjectsRequest_Item{{Object: w.object("web").Proto()}},
	})
	w.must(err)
	w.awaitNote(&d, "web")
	before := w.claim("web")
	w.must(w.user.Delete(t.Context(), web))
	w.awaitNote(&d, "web gone")
	if after := w.claim("web"); after.GetToken() != before.GetToken() || after.GetPolicy().GetName() != "all" {
		t.Errorf("the policy's claim went from %v to %v", before, after)
	}
}

func TestOnlyAdoptedObjectsAreClaimed(t *testing.T) {
	w := newWorld(t)
	const owner = "example.com/owner"
	var d diary
	w.start(agentclient.MemberConfig{Agent: "blue"}, ctrl.Options{
		Adopt: func(object metav1.Object) bool { return object.GetLabels()["team"] == "blue" }, OwnerLabels: []string{owner},
	}, d.build)
	other := w.create("other")
	w.create("web")
	w.relabel("web", map[string]string{"team": "blue"})
	w.awaitNote(&d, "web")
	w.must(w.user.Delete(t.Context(), other))

	w.relabel("web", nil)
	w.await("the marks are repaired", func() bool { return w.get("web").Labels[kube.AgentLabel] == "blue" })
	w.relabel("web", map[string]string{owner: "legacy"})
	w.awaitFree("web")
	if d.has("other") || d.has("other gone") || len(w.claim("other").GetHistory()) > 0 {
		t.Errorf("an object that was not adopted was taken: %q, %v", d.notes, w.claim("other"))
	}
}

func TestObjectThatLeavesTheCacheIsLetGo(t *testing.T) {
	w := newWorld(t)
	w.options = manager.Options{Cache: cache.Options{DefaultLabelSelector: labels.SelectorFromSet(labels.Set{"team": "blue"})}}
	var d diary
	w.start(agentclient.MemberConfig{Agent: "blue", Mode: tenurev1.Agent_SHARDED}, adoptAll, d.build)
	w.create("web")
	w.relabel("web", map[string]string{"team": "blue"})
	w.awaitNote(&d, "web")
	moved := w.get("web").Labels
	moved["team"] = "green"
	w.relabel("web", moved)
	w.awaitNote(&d, "web gone")
	w.awaitFree("web")
}

func TestMistakesInTheSetUpAreNamed(t *testing.T) {
	w := newWorld(t)
	member, err := ctrl.Join(w.newManager(manager.Options{}), w.operator, agentclient.MemberConfig{Agent: "blue"})
	w.must(err)
	guard, err := member.Guard(&corev1.ConfigMap{}, adoptAll)
	w.must(err)
	_, unwatched := guard.Wrap(&EchoReconciler{}).Reconcile(t.Context(), reconcile.Request{})
	_, kindless := member.Guard(&unstructured.Unstructured{}, adoptAll)
	_, missing := member.Guard(nil, adoptAll)
	_, unshared := member.Guard(&corev1.ConfigMap{}, ctrl.Options{ShardKey: metav1.Object.GetNamespace})
	_, unmarked := member.Guard(&corev1.ConfigMap{}, ctrl.Options{WatchOnly: true, AdoptChildren: true})
	_, misnamed := member.Guard(&corev1.ConfigMap{}, ctrl.Options{Aspect: "DNS"})
	for want, err := range map[string]error{
		"guard.Source()": unwatched, "apiVersion and kind": kindless, "needs a kind": missing,
		"Mode to SHARDED": unshared, "give it an Aspect": unmarked, "no aspect's name": misnamed,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
