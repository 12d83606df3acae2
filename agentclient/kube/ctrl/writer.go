package ctrl

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/scope"
)

// writeOptions is what a client adds to each write. A manager does not give out the options of its client.
// But a client folds them into those of each call, and shows the result to the call's own options, such as this one.
type writeOptions struct {
	create    *client.CreateOptions // nil if the call did not get that far
	namespace string                // of a client that is confined to one
}

// ApplyToCreate keeps the pointer, since more options may follow this one.
func (o *writeOptions) ApplyToCreate(options *client.CreateOptions) { o.create = options }

// writeOptionsOf asks a client to create an object that has no name, with a context that has ended, so
// nothing is created. It tries a ConfigMap first, since the guard's own kind may not be installed yet.
func writeOptionsOf(c client.Client, own schema.GroupVersionKind) (writeOptions, error) {
	ended, end := context.WithCancel(context.Background())
	end()
	failure := errors.New("its Create must pass a call's options on to a client from client.New")
	for _, kind := range []schema.GroupVersionKind{{Version: "v1", Kind: "ConfigMap"}, own} {
		var object unstructured.Unstructured
		object.SetGroupVersionKind(kind)
		var options writeOptions
		if err := c.Create(ended, &object, &options); err != nil {
			failure = err
		}
		if options.create != nil {
			options.namespace = object.GetNamespace()
			return options, nil
		}
	}
	return writeOptions{}, fmt.Errorf("learn the options of the manager's client, such as DryRun: %w", failure)
}

func (o *writeOptions) dryRun() bool { return len(o.create.DryRun) > 0 }

// newFencedClient returns a client that reads through model, and writes through config as model would.
func newFencedClient(config *rest.Config, model client.Client, options writeOptions) (client.Client, error) {
	writer, err := client.New(config, client.Options{Scheme: model.Scheme(), Mapper: model.RESTMapper()})
	if err != nil {
		return nil, fmt.Errorf("make the fenced client: %w", err)
	}
	if options.dryRun() {
		writer = client.NewDryRunClient(writer)
	}
	if owner := options.create.FieldManager; owner != "" {
		writer = client.WithFieldOwner(writer, owner)
	}
	if validation := options.create.FieldValidation; validation != "" {
		writer = client.WithFieldValidation(writer, client.FieldValidation(validation))
	}
	if options.namespace != "" {
		writer = client.NewNamespacedClient(writer, options.namespace)
	}
	return fencedClient{Client: writer, reader: model}, nil
}

// fencedClient tells the fence what it reads, so that a write of that object needs no read of its own.
type fencedClient struct {
	client.Client
	reader client.Reader
}

func (c fencedClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	err := c.reader.Get(ctx, key, obj, options...)
	if err == nil {
		c.remember(ctx, obj)
	}
	return err
}

// rememberedItems bounds what a list costs beyond the list itself. A reconcile seldom writes to more.
const rememberedItems = 100

func (c fencedClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if err := c.reader.List(ctx, list, options...); err != nil || meta.LenList(list) > rememberedItems {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		if obj, ok := item.(client.Object); ok {
			c.remember(ctx, obj)
		}
		return nil
	})
}

func (c fencedClient) remember(ctx context.Context, obj client.Object) {
	if kind, err := c.GroupVersionKindFor(obj); err == nil {
		scope.From(ctx).Remember(kind, obj)
	}
}
