package ctrl

import (
	"context"
	"fmt"
	"iter"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/guard"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
)

const pageSize = 500

// liveReader reads from the API server what a cache would have if it were not sharded.
type liveReader struct {
	client   client.Client
	metadata metadata.Interface
	kinds    map[schema.GroupVersionKind]*shardedKind
}

// newLiveReader returns a reader with no rate limit, which would drag a move out. The guards' workers bound its requests.
func newLiveReader(config *rest.Config, options cache.Options) (*liveReader, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil
	c, err := client.New(config, client.Options{HTTPClient: options.HTTPClient, Scheme: options.Scheme, Mapper: options.Mapper})
	if err != nil {
		return nil, err
	}
	r := &liveReader{client: c, kinds: map[schema.GroupVersionKind]*shardedKind{}}
	r.metadata, err = metadata.NewForConfigAndClient(config, options.HTTPClient)
	return r, err
}

// Get is for a sharded kind. An object that the cache's options leave out is NotFound.
func (r *liveReader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	gvk, err := r.client.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	kind := r.kinds[gvk]
	part := kind.reach[kind.reach.partFor(key.Namespace)]
	if !part.labels.Empty() || !part.fields.Empty() { // the API server judges the selectors
		list := kind.newMetadataList()
		named := fields.OneTermEqualSelector("metadata.name", key.Name)
		if !part.fields.Empty() {
			named = fields.AndSelectors(named, part.fields)
		}
		if err := r.client.List(ctx, list, &client.ListOptions{Namespace: key.Namespace, LabelSelector: part.labels, FieldSelector: named}); err != nil {
			return err
		}
		if len(list.Items) == 0 {
			return apierrors.NewNotFound(schema.GroupResource{Group: gvk.Group, Resource: gvk.Kind}, key.Name)
		}
	}
	return r.client.Get(ctx, key, obj, options...)
}

// list yields the metadata of the objects that the cache's options let in, and that meet some requirements.
func (r *liveReader) list(ctx context.Context, kind *shardedKind, requirements ...labels.Requirement) iter.Seq2[*metav1.PartialObjectMetadata, error] {
	return func(yield func(*metav1.PartialObjectMetadata, error) bool) {
		for namespace, part := range kind.reach {
			options := client.ListOptions{Namespace: namespace, LabelSelector: part.labels.Add(requirements...), FieldSelector: part.fields, Limit: pageSize}
			for more := true; more; more = options.Continue != "" {
				page := kind.newMetadataList()
				if err := r.client.List(ctx, page, &options); err != nil {
					yield(nil, fmt.Errorf("list each %s: %w", kind.Kind, err))
					return
				}
				for i := range page.Items {
					obj := &page.Items[i]
					obj.SetGroupVersionKind(kind.GroupVersionKind)
					if kind.reach.partFor(obj.Namespace) == namespace && !yield(obj, nil) {
						return
					}
				}
				options.Continue = page.Continue
			}
		}
	}
}

// share is a sharded cache as the guard of one of its kinds sees it.
type share struct {
	cache *shardedCache
	kind  kind
}

func (s share) Unlabelled(ctx context.Context, key guard.Key) (kube.Object, error) {
	kind := s.cache.live.kinds[s.kind.GroupVersionKind]
	store := kind.unlabelled[kind.reach.partFor(key.Namespace)] // the guard has found the namespace within reach
	if err := store.awaitSync(ctx); err != nil {
		return nil, err
	}
	obj, exists, err := store.GetByKey(toolscache.NamespacedNameAsObjectName(key).String())
	if !exists {
		return nil, err
	}
	return obj.(*metav1.PartialObjectMetadata).DeepCopy(), nil
}

func (s share) Abandoned(ctx context.Context, members []string) iter.Seq2[guard.Key, error] {
	return func(yield func(guard.Key, error) bool) {
		holders := []string{s.cache.holder}
		for _, name := range members {
			holders = append(holders, marks.Value(name))
		}
		labelled, forOthers := s.cache.whereHolder(selection.Exists), s.cache.whereHolder(selection.NotIn, holders...)
		for obj, err := range s.cache.live.list(ctx, s.cache.live.kinds[s.kind.GroupVersionKind], labelled, forOthers) {
			if err != nil {
				yield(guard.Key{}, err)
				return
			}
			if !yield(client.ObjectKeyFromObject(obj), nil) {
				return
			}
		}
	}
}
