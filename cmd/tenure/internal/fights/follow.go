package fights

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
)

const (
	pageSize    = 250
	pageTimeout = time.Minute
	retryPause  = time.Second
)

// follower turns one resource into events. client-go's informers would hold a whole list in memory.
type follower struct {
	*run
	resource resource
	kind     schema.GroupKind
	client   dynamic.ResourceInterface

	resourceVersion string // where the next watch starts, or empty if a list must come first
}

func (r *run) newFollower(client dynamic.Interface, of resource) *follower {
	namespace := r.Namespace
	if !of.Namespaced {
		namespace = ""
	}
	return &follower{
		run: r, resource: of, kind: schema.GroupKind{Group: of.Group, Kind: of.Kind},
		client: client.Resource(schema.GroupVersionResource{Group: of.Group, Version: of.Version, Resource: of.Name}).Namespace(namespace),
	}
}

// open lists if need be, and starts a watch.
func (f *follower) open(ctx context.Context) (watch.Interface, error) {
	if f.resourceVersion == "" {
		if err := f.list(ctx); err != nil {
			return nil, err
		}
	}
	return f.client.Watch(ctx, metav1.ListOptions{LabelSelector: f.Selector, ResourceVersion: f.resourceVersion, AllowWatchBookmarks: true})
}

func (f *follower) list(ctx context.Context) error {
	select {
	case f.listing <- struct{}{}:
		defer func() { <-f.listing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	options := metav1.ListOptions{LabelSelector: f.Selector, Limit: pageSize}
	for {
		paging, cancel := context.WithTimeout(ctx, pageTimeout)
		page, err := f.client.List(paging, options)
		cancel()
		if err != nil {
			return err
		}
		for i := range page.Items {
			f.send(ctx, listed, &page.Items[i])
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			f.resourceVersion = page.GetResourceVersion()
			return nil
		}
	}
}

// follow reads a watch, and those after it, until ctx ends. It says when it loses sight of the resource.
func (f *follower) follow(ctx context.Context, changes watch.Interface) {
	err := f.read(ctx, changes)
	for {
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			f.resourceVersion = ""
		} else if err != nil {
			f.tell(ctx, err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryPause):
		}
		if changes, err = f.open(ctx); err == nil {
			f.tell(ctx, nil)
			err = f.read(ctx, changes)
		}
	}
}

// tell says that the resource is watched, or why it is not.
func (f *follower) tell(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	select {
	case f.sights <- sight{f.resource.String(), err}:
	case <-ctx.Done():
	}
}

func (f *follower) read(ctx context.Context, changes watch.Interface) error {
	defer changes.Stop()
	for change := range changes.ResultChan() {
		object, ok := change.Object.(*unstructured.Unstructured)
		if change.Type == watch.Error || !ok {
			return apierrors.FromObject(change.Object)
		}
		if change.Type != watch.Bookmark {
			f.send(ctx, change.Type, object)
		}
		f.resourceVersion = object.GetResourceVersion()
	}
	return nil
}

func (f *follower) send(ctx context.Context, kind watch.EventType, object *unstructured.Unstructured) {
	e := event{kind: kind, key: key{&f.kind, object.GetNamespace(), object.GetName()}, at: time.Since(f.began), version: versionOf(object)}
	if isSecret(f.kind) { // Its annotations can hold its data too.
		for i := range e.version.fields {
			e.version.fields[i].text = ""
		}
	}
	select {
	case f.events <- e:
	case <-ctx.Done():
	}
}
