package ctrl

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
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

// newWriter returns a client that writes through config as model would.
func newWriter(config *rest.Config, model client.Client, options writeOptions) (client.Client, error) {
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
	return writer, nil
}

// useClientOf gives the guard a client that reads through the manager's, and writes like it through the fence.
func (g *Guard) useClientOf(model client.Client) error {
	kind, err := model.GroupVersionKindFor(g.prototype)
	if err != nil {
		return fmt.Errorf("the manager's client does not know the guard's kind: %w", err)
	}
	options, err := writeOptionsOf(model, kind)
	if err != nil {
		return err
	}
	writer, err := newWriter(g.fence.RESTConfig(), model, options)
	if err != nil {
		return err
	}
	g.client, g.dryRun = fencedClient{Client: writer, reader: model}, options.dryRun()
	return nil
}
