package policies

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

const (
	requestTimeout = time.Minute
	listPage       = 200
)

// ErrNoDefinition says that the cluster does not have the custom resource, or is removing it.
var ErrNoDefinition = errors.New("apply the chart's crds/policies.yaml; meanwhile its policies stay as they are")

// KubeError is a call to the cluster that failed.
type KubeError struct {
	Verb, Resource string
	Err            error
}

func (e *KubeError) Error() string { return fmt.Sprintf("%s %s: %v", e.Verb, e.Resource, e.Err) }

var definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

func (s *Sync) client() dynamic.NamespaceableResourceInterface {
	return s.Kube.Resource(schema.GroupVersionResource(s.Kind))
}

func (s *Sync) errNoDefinition() error {
	return fmt.Errorf("the cluster has no resource %s; %w", s.Kind, ErrNoDefinition)
}

// listing is all the resources of one definition, as of one version.
type listing struct {
	resources  []*resource
	version    string
	definition metav1.Object
}

// read reads the definition before and after the list. Kubernetes deletes every resource before it
// deletes a definition, so a list that was taken meanwhile says nothing of what is wanted.
func (s *Sync) read(ctx context.Context) (l listing, err error) {
	if l.definition, err = s.definition(ctx); err != nil {
		return l, err
	}
	if l.resources, l.version, err = s.list(ctx); err != nil {
		return l, err
	}
	after, err := s.definition(ctx)
	if err == nil && after.GetUID() != l.definition.GetUID() {
		err = s.errNoDefinition()
	}
	return l, err
}

// list returns every resource as of one version, or none.
func (s *Sync) list(ctx context.Context) (resources []*resource, version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for options := (metav1.ListOptions{Limit: listPage}); ; {
		page, err := s.client().List(ctx, options)
		if apierrors.IsNotFound(err) {
			return nil, "", s.errNoDefinition()
		} else if err != nil {
			return nil, "", &KubeError{"list", s.Kind.String(), err}
		}
		for _, item := range page.Items {
			r := &resource{}
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, r); err != nil {
				return nil, "", fmt.Errorf("read %s %s: %w", s.Kind, item.GetName(), err)
			}
			r.ManagedFields, r.Annotations = nil, nil // They are most of its size.
			resources = append(resources, r)
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return resources, page.GetResourceVersion(), nil
		}
	}
}

// definition returns the kind's definition. It fails for one that is being deleted.
func (s *Sync) definition(ctx context.Context) (metav1.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	definition, err := s.Kube.Resource(definitions).Get(ctx, s.Kind.String(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && definition.GetDeletionTimestamp() != nil:
		return nil, s.errNoDefinition()
	case err != nil:
		return nil, &KubeError{"get", definitions.GroupResource().String(), err}
	default:
		return definition, nil
	}
}

// awaitChange returns when any resource has changed since version, or after limit.
func (s *Sync) awaitChange(ctx context.Context, version string, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	watcher, err := s.client().Watch(ctx, metav1.ListOptions{ResourceVersion: version})
	if ctx.Err() != nil || apierrors.IsNotFound(err) {
		return nil // The next list says what has become of it.
	} else if err != nil {
		return &KubeError{"watch", s.Kind.String(), err}
	}
	defer watcher.Stop()
	<-watcher.ResultChan()
	return nil
}
