package clientgo

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/guard"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
)

// objects gives a guard the objects of its kind, from an informer and from the API server.
type objects struct {
	kind   schema.GroupVersionKind
	mapper meta.ResettableRESTMapper
	client metadata.Interface

	synced chan struct{}
	store  cache.Store // set before synced is closed
}

func newObjects(config *rest.Config, prototype kube.Object, known *runtime.Scheme) (*objects, error) {
	kind := prototype.GetObjectKind().GroupVersionKind()
	if kind.Empty() {
		kinds, _, err := cmp.Or(known, scheme.Scheme).ObjectKinds(prototype)
		if err != nil {
			return nil, fmt.Errorf("the kind of %T is unknown; set clientgo.Config.Scheme: %w", prototype, err)
		}
		kind = kinds[0]
	}
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("clientgo.Config.REST: %w", err)
	}
	groups, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("clientgo.Config.REST: %w", err)
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(groups))
	return &objects{kind: kind, mapper: mapper, client: client, synced: make(chan struct{})}, nil
}

// use waits until an informer has synced, and reads from it after that. It reports false if ctx ended first.
func (o *objects) use(ctx context.Context, informer cache.SharedInformer) bool {
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return false
	}
	o.store = informer.GetStore()
	close(o.synced)
	return true
}

func (o *objects) Cached(ctx context.Context, key guard.Key) (kube.Object, error) {
	select {
	case <-o.synced:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	item, exists, err := o.store.GetByKey(cache.NamespacedNameAsObjectName(key).String())
	if !exists {
		return nil, err
	}
	object := item.(kube.Object).DeepCopyObject().(kube.Object)
	object.GetObjectKind().SetGroupVersionKind(o.kind) // a metadata informer leaves it out
	return object, nil
}

func (o *objects) Live(ctx context.Context, key guard.Key) (kube.Object, error) {
	resource, err := o.resource(key)
	if err != nil {
		return nil, err
	}
	object, err := resource.Get(ctx, key.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	object.SetGroupVersionKind(o.kind)
	return object, nil
}

func (o *objects) MergePatch(ctx context.Context, key guard.Key, patch []byte) error {
	resource, err := o.resource(key)
	if err != nil {
		return err
	}
	_, err = resource.Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: marks.FieldManager})
	return err
}

func (o *objects) resource(key guard.Key) (metadata.ResourceInterface, error) {
	mapping, err := o.mapper.RESTMapping(o.kind.GroupKind(), o.kind.Version)
	if err != nil {
		o.mapper.Reset() // the kind may be installed later
		return nil, err
	}
	if namespaced := mapping.Scope.Name() == meta.RESTScopeNameNamespace; namespaced != (key.Namespace != "") {
		return nil, fmt.Errorf("%w: no %s can have the namespace %q", guard.ErrUnreadable, o.kind.Kind, key.Namespace)
	}
	return o.client.Resource(mapping.Resource).Namespace(key.Namespace), nil
}
