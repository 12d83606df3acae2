package ctrl

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
)

// unlabelled is the metadata of a kind's objects that are labelled for no member, in one part of its reach.
//
// When an operator first starts, that is all of them, and soon after it is next to none. An informer would keep the
// memory of its largest size in its queues and maps. So a reflector fills this store directly, and it shrinks.
type unlabelled struct {
	cache.Indexer
	kind      *shardedKind
	namespace string
	synced    chan struct{}

	// Only the reflector uses these.
	markSynced   func()
	untilRebuild int // deletions

	mu       sync.Mutex
	handlers []cache.ResourceEventHandler
}

const fewDeletions = 64

func newUnlabelled(kind *shardedKind, namespace string) *unlabelled {
	indexers := cache.Indexers{}
	for _, index := range []childIndex{byParentLabel, byController} {
		indexers[index.name] = func(obj any) ([]string, error) { return index.valuesOf(obj.(metav1.Object)), nil }
	}
	u := &unlabelled{Indexer: cache.NewIndexer(cache.MetaNamespaceKeyFunc, indexers), kind: kind, namespace: namespace, synced: make(chan struct{})}
	u.markSynced = sync.OnceFunc(func() { close(u.synced) })
	return u
}

// run fills the store until ctx ends.
func (u *unlabelled) run(ctx context.Context, client metadata.Interface, unheld labels.Requirement) {
	objects, part := client.Resource(u.kind.resource).Namespace(u.namespace), u.kind.reach[u.namespace]
	narrow := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector, options.FieldSelector = part.labels.Add(unheld).String(), part.fields.String()
		return options
	}
	cache.NewNamedReflector("unlabelled "+u.kind.Kind, &cache.ListWatch{
		ListFunc:  func(options metav1.ListOptions) (runtime.Object, error) { return objects.List(ctx, narrow(options)) },
		WatchFunc: func(options metav1.ListOptions) (watch.Interface, error) { return objects.Watch(ctx, narrow(options)) },
	}, &metav1.PartialObjectMetadata{}, u, 0).Run(ctx.Done())
}

func (u *unlabelled) awaitSync(ctx context.Context) error {
	select {
	case <-u.synced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// listen passes later changes to a handler. An object that is added or updated comes as an addition.
func (u *unlabelled) listen(handler cache.ResourceEventHandler) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.handlers = append(u.handlers, handler)
}

func (u *unlabelled) listeners() []cache.ResourceEventHandler {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.handlers
}

// trim returns a copy without the two large parts of an object's metadata, since objects that no guard wants
// stay for good. It returns nil for an object of a namespace that has a store of its own.
func (u *unlabelled) trim(obj any) *metav1.PartialObjectMetadata {
	trimmed := *obj.(*metav1.PartialObjectMetadata)
	if u.kind.reach.partFor(trimmed.Namespace) != u.namespace {
		return nil
	}
	trimmed.SetGroupVersionKind(u.kind.GroupVersionKind)
	trimmed.ManagedFields = nil
	delete(trimmed.Annotations, corev1.LastAppliedConfigAnnotation)
	return &trimmed
}

func (u *unlabelled) Add(obj any) error {
	trimmed := u.trim(obj)
	if trimmed == nil {
		return nil
	}
	err := u.Indexer.Add(trimmed)
	for _, handler := range u.listeners() {
		handler.OnAdd(trimmed, false)
	}
	return err
}

func (u *unlabelled) Update(obj any) error { return u.Add(obj) }

func (u *unlabelled) Delete(obj any) error {
	if err := u.Indexer.Delete(obj); err != nil {
		return err
	}
	for _, handler := range u.listeners() {
		handler.OnDelete(obj)
	}
	u.untilRebuild--
	if u.untilRebuild > 0 {
		return nil
	}
	return u.rebuild(u.List(), "")
}

func (u *unlabelled) rebuild(objects []any, version string) error {
	u.untilRebuild = max(len(objects)/2, fewDeletions)
	return u.Indexer.Replace(objects, version)
}

func (u *unlabelled) Replace(listed []any, version string) error {
	var objects []any
	for _, obj := range listed {
		if trimmed := u.trim(obj); trimmed != nil {
			objects = append(objects, trimmed)
		}
	}
	before := u.List()
	if err := u.rebuild(objects, version); err != nil {
		return err
	}
	u.markSynced()
	for _, handler := range u.listeners() {
		for _, obj := range before {
			if _, exists, _ := u.Get(obj); !exists {
				handler.OnDelete(obj)
			}
		}
		for _, obj := range objects {
			handler.OnAdd(obj, false)
		}
	}
	return nil
}
