package kube

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// route is what the path of a request addresses.
type route struct {
	schema.GroupResource
	namespace, name, subresource string
}

// parseRoute reads /api/VERSION or /apis/GROUP/VERSION, then [/namespaces/NAMESPACE]/RESOURCE[/NAME[/SUBRESOURCE]].
func parseRoute(path string) (route, error) {
	var r route
	parts := strings.Split(strings.TrimPrefix(path, "/"), "/")
	switch {
	case len(parts) > 2 && parts[0] == "api":
		parts = parts[2:]
	case len(parts) > 3 && parts[0] == "apis":
		r.Group, parts = parts[1], parts[3:]
	default:
		parts = nil
	}
	// A namespace has two subresources of its own.
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		r.namespace, parts = parts[1], parts[2:]
	}
	if len(parts) == 0 || len(parts) > 3 {
		return r, fmt.Errorf("%w: %q is not the path of an object; use a plain client", ErrUnfenced, path)
	}
	parts = append(parts, "", "")
	r.Resource, r.name, r.subresource = parts[0], parts[1], parts[2]
	return r, nil
}

// review reports whether a create only asks a question, as a SubjectAccessReview does.
func (r route) review() bool {
	return r.Group == "authentication.k8s.io" || r.Group == "authorization.k8s.io"
}

// events reports whether the request is about Events, in either of their groups.
func (r route) events() bool {
	return r.Resource == "events" && (r.Group == "" || r.Group == "events.k8s.io")
}

// session reports whether the request opens a stream into a pod.
func (r route) session() bool {
	return r.subresource == "exec" || r.subresource == "attach" || r.subresource == "portforward"
}

func (r route) unguarded() error {
	return fmt.Errorf("%w: %s/%s takes no guard; use a plain client", ErrUnfenced, r.GroupResource, r.subresource)
}
