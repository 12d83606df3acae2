package ctrl_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
)

// reconcileOnce runs a guarded controller until it has called write for the object "web", and returns what that did.
func (w *world) reconcileOnce(write func(context.Context, client.Client) error) error {
	results := make(chan error, 1)
	r := w.start(agentclient.MemberConfig{Agent: "blue"}, adoptAll, func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			if request.Name == "web" && len(results) == 0 {
				results <- write(ctx, c)
			}
			return reconcile.Result{}, nil
		})
	})
	w.await("the reconciler has run", func() bool { return len(results) == 1 })
	r.stop()
	return <-results
}

// wrapClient is a manager's NewClient.
func wrapClient(wrap func(client.Client) client.Client) client.NewClientFunc {
	return func(config *rest.Config, options client.Options) (client.Client, error) {
		c, err := client.New(config, options)
		return wrap(c), err
	}
}

func mergePatch(text string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(text)) }

func TestDryRunReconcilesAndChangesNothing(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]manager.Options{
		"option":  {Client: client.Options{DryRun: new(true)}},
		"wrapper": {NewClient: wrapClient(client.NewDryRunClient)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.options = options
			before := w.create("web")
			w.must(w.reconcileOnce(func(ctx context.Context, c client.Client) error {
				changed := before.DeepCopy()
				changed.Data["want"] = "2"
				return errors.Join(
					c.Update(ctx, changed),
					c.Patch(ctx, before.DeepCopy(), mergePatch(`{"data":{"want":"3"}}`)),
					c.Create(ctx, &corev1.ConfigMap{ObjectMeta: w.meta("child")}),
					c.Delete(ctx, before.DeepCopy()),
				)
			}))
			var all corev1.ConfigMapList
			w.must(w.user.List(t.Context(), &all))
			if len(all.Items) != 1 || all.Items[0].ResourceVersion != before.ResourceVersion {
				t.Errorf("a dry run left %v, want only %v", all.Items, before)
			}
		})
	}
}

func TestFieldOwnerAndValidationCarryOver(t *testing.T) {
	w := newWorld(t)
	w.options.NewClient = wrapClient(func(c client.Client) client.Client {
		return client.WithFieldValidation(client.WithFieldOwner(c, "echo"), metav1.FieldValidationStrict)
	})
	web := w.create("web")
	err := w.reconcileOnce(func(ctx context.Context, c client.Client) error {
		return errors.Join(
			c.Patch(ctx, web.DeepCopy(), mergePatch(`{"data":{"mine":"1"}}`)),
			c.Patch(ctx, web.DeepCopy(), mergePatch(`{"data":{"other":"1"}}`), client.FieldOwner("for-one-call")),
			c.Patch(ctx, web.DeepCopy(), mergePatch(`{"dtaa":{}}`)),
		)
	})
	if err == nil || !strings.Contains(err.Error(), `unknown field "dtaa"`) {
		t.Errorf("a misspelt field got %v, want it refused", err)
	}
	entries := w.get("web").ManagedFields
	for _, want := range []string{"echo", "for-one-call"} {
		if !slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == want }) {
			t.Errorf("%q manages no field: %v", want, entries)
		}
	}
}

func TestNamespacedClientCarriesOver(t *testing.T) {
	w := newWorld(t)
	w.options.NewClient = wrapClient(func(c client.Client) client.Client { return client.NewNamespacedClient(c, w.namespace) })
	w.create("web")
	err := w.reconcileOnce(func(ctx context.Context, c client.Client) error {
		return c.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: w.namespace}})
	})
	if err == nil || !strings.Contains(err.Error(), "does not match the namespace") {
		t.Errorf("a write to another namespace got %v, want it refused", err)
	}
}

// readOnlyClient drops every create.
type readOnlyClient struct{ client.Client }

func (readOnlyClient) Create(context.Context, client.Object, ...client.CreateOption) error {
	return nil
}

func TestGuardRefusesAClientWhoseOptionsAreHidden(t *testing.T) {
	w := newWorld(t)
	mgr := w.newManager(manager.Options{NewClient: wrapClient(func(c client.Client) client.Client { return readOnlyClient{c} })})
	member, err := ctrl.Join(mgr, w.operator, agentclient.MemberConfig{Agent: "blue"})
	w.must(err)
	if _, err := member.Guard(&corev1.ConfigMap{}, adoptAll); err == nil || !strings.Contains(err.Error(), "options of the manager's client") {
		t.Errorf("got %v, want a refusal", err)
	}
}
