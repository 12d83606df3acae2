package ctrl

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/guard"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
)

// objects gives a guard the objects of its kind, as the manager sees them.
type objects struct {
	member *Member
	kind   kind
}

// unknownNamespace is in the error of a cache that is limited to other namespaces. That error has no type to match.
const unknownNamespace = "unknown namespace for the cache"

type getter interface {
	Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error
}

// read returns nil if the reader has no such object.
func read(ctx context.Context, reader getter, kind kind, key client.ObjectKey) (kube.Object, error) {
	object := kind.newObject()
	switch err := reader.Get(ctx, key, object); {
	case err == nil:
		return object, nil
	case apierrors.IsNotFound(err):
		return nil, nil
	case strings.Contains(err.Error(), unknownNamespace):
		return nil, fmt.Errorf("%w: its cache leaves out the namespace %q", guard.ErrUnreadable, key.Namespace)
	default:
		return nil, err
	}
}

func (o objects) Cached(ctx context.Context, key guard.Key) (kube.Object, error) {
	return read(ctx, o.member.informers(), o.kind, key)
}

func (o objects) Live(ctx context.Context, key guard.Key) (kube.Object, error) {
	mgr := o.member.manager
	namespaced, err := mgr.GetClient().IsObjectNamespaced(o.kind.prototype)
	switch {
	case err != nil:
		return nil, err
	case namespaced && key.Namespace == "":
		return nil, fmt.Errorf("%w: a %s needs a namespace", guard.ErrUnreadable, o.kind.Kind)
	case o.member.cache.shards(o.kind):
		return read(ctx, o.member.cache.live, o.kind.asMetadata(), key)
	default:
		return read(ctx, mgr.GetAPIReader(), o.kind, key)
	}
}

func (o objects) MergePatch(ctx context.Context, key guard.Key, patch []byte) error {
	object := o.kind.asMetadata().newObject()
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	return o.member.manager.GetClient().Patch(ctx, object, client.RawPatch(types.MergePatchType, patch), client.FieldOwner(marks.FieldManager))
}
