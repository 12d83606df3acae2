package kube

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// newDiscovery returns a client for discovery that sends its requests through plain, and has no rate limit.
// It is the bare REST client, because the discovery client's own methods take no context.
func newDiscovery(config *rest.Config, plain *http.Client) (rest.Interface, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil
	client, err := discovery.NewDiscoveryClientForConfigAndClient(config, plain)
	if err != nil {
		return nil, err
	}
	return client.RESTClient(), nil
}

// locate finds obj's URL. It asks discovery about one group and version, so no other group's outage matters.
func (f *Fence) locate(ctx context.Context, obj Object) (remote, error) {
	kind, err := f.kindOf(obj)
	if err != nil {
		return remote{}, err
	}
	namespace, name := obj.GetNamespace(), obj.GetName()
	for _, segment := range []string{namespace, name} {
		if problems := rest.IsValidPathSegmentName(segment); len(problems) > 0 {
			return remote{}, fmt.Errorf("%q is no name in Kubernetes: it %s", segment, problems[0])
		}
	}
	resource, err := f.resourceOf(ctx, kind)
	if err != nil {
		return remote{}, err
	}
	if resource.Namespaced != (namespace != "") {
		return remote{}, fmt.Errorf("%s %q has namespace %q; give one exactly if its kind is namespaced", kind.Kind, name, namespace)
	}
	url := f.requestBelow(kind).Namespace(namespace).Resource(resource.Name).Name(name).Timeout(0).URL()
	return remote{send: f.plain.Do, url: url.String()}, nil
}

// requestBelow starts a request at the path of a kind's group and version.
func (f *Fence) requestBelow(kind schema.GroupVersionKind) *rest.Request {
	return f.discovery.Get().AbsPath(dynamic.LegacyAPIPathResolverFunc(kind), kind.Group, kind.Version)
}

func (f *Fence) resourceOf(ctx context.Context, kind schema.GroupVersionKind) (metav1.APIResource, error) {
	known, _ := f.resources.Load(kind)
	if resource, ok := known.(metav1.APIResource); ok {
		return resource, nil
	}
	var list metav1.APIResourceList
	err := f.requestBelow(kind).MaxRetries(0).Do(ctx).Into(&list)
	// A missing group is not passed on as NotFound, which would say that the object was deleted.
	if err != nil && !apierrors.IsNotFound(err) {
		return metav1.APIResource{}, fmt.Errorf("discover %s: %w", kind.GroupVersion(), err)
	}
	for _, resource := range list.APIResources {
		if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
			f.resources.Store(kind, resource)
			return resource, nil
		}
	}
	return metav1.APIResource{}, fmt.Errorf("the cluster serves no %s in %s; install its definition", kind.Kind, kind.GroupVersion())
}
