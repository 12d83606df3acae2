package ctrl

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// observation is what Kubernetes shows of an object.
type observation struct {
	object  client.Object // nil if the API server says that there is none
	inCache bool
}

// errUnreadable says that no retry will let the manager read an object. Anyone can make a claim on such an object.
var errUnreadable = errors.New("this manager cannot read it")

// unknownNamespace is in the error of a cache that is limited to other namespaces. That error has no type to match.
const unknownNamespace = "unknown namespace for the cache"

// observe reads the object from the cache. If it is not there, it asks the API server, since the cache may be behind.
func (g *Guard) observe(ctx context.Context, request reconcile.Request) (observation, error) {
	mgr := g.member.manager
	seen := observation{object: g.newObject(), inCache: true}
	err := mgr.GetCache().Get(ctx, request.NamespacedName, seen.object)
	if err != nil && strings.Contains(err.Error(), unknownNamespace) {
		return observation{}, fmt.Errorf("%w: its cache leaves out the namespace %q", errUnreadable, request.Namespace)
	}
	if apierrors.IsNotFound(err) {
		if err := g.checkName(request); err != nil {
			return observation{}, err
		}
		seen.inCache = false
		err = mgr.GetAPIReader().Get(ctx, request.NamespacedName, seen.object)
	}
	if apierrors.IsNotFound(err) {
		return observation{}, nil
	}
	if err != nil {
		return observation{}, fmt.Errorf("read %s: %w", g.objectFor(request), err)
	}
	return seen, nil
}

// checkName finds the requests that client-go would refuse to send.
func (g *Guard) checkName(request reconcile.Request) error {
	for _, segment := range []string{request.Namespace, request.Name} {
		if problems := rest.IsValidPathSegmentName(segment); len(problems) > 0 {
			return fmt.Errorf("%w: the name %q %s", errUnreadable, segment, problems[0])
		}
	}
	namespaced, err := g.client.IsObjectNamespaced(g.prototype)
	if namespaced && request.Namespace == "" {
		return fmt.Errorf("%w: a %s needs a namespace", errUnreadable, g.kind.Kind)
	}
	return err
}
