package ctrl

import (
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// reach is the objects of a kind that a manager's cache options let in, by namespace.
// The key cache.AllNamespaces stands for all that are not named, and for a kind that has none.
type reach map[string]part

type part struct {
	transform toolscache.TransformFunc
	labels    labels.Selector
	fields    fields.Selector
}

// optionsFor returns the entry of a kind in a cache's options, and its key. If there is none, it returns an empty one.
func optionsFor(kind kind, options cache.Options, scheme *runtime.Scheme) (client.Object, cache.ByObject) {
	for key, given := range options.ByObject {
		if gvk, _ := apiutil.GVKForObject(key, scheme); gvk == kind.GroupVersionKind { // cache.New reports a bad key
			return key, given
		}
	}
	return kind.prototype, cache.ByObject{}
}

// reachOf follows the order of precedence that cache.Options documents.
func reachOf(given cache.ByObject, options cache.Options, namespaced bool) reach {
	namespaces := given.Namespaces
	if namespaces == nil && namespaced {
		namespaces = options.DefaultNamespaces
	}
	defaults := options.DefaultNamespaces
	if len(namespaces) == 0 {
		namespaces, defaults = map[string]cache.Config{cache.AllNamespaces: {}}, nil
	}
	r := reach{}
	for namespace, own := range namespaces {
		r[namespace] = part{
			transform: firstSet(own.Transform, given.Transform, defaults[namespace].Transform, options.DefaultTransform),
			labels:    firstSet(own.LabelSelector, given.Label, defaults[namespace].LabelSelector, options.DefaultLabelSelector, labels.Everything()),
			fields:    firstSet(own.FieldSelector, given.Field, defaults[namespace].FieldSelector, options.DefaultFieldSelector, fields.Everything()),
		}
	}
	return r
}

// firstSet is cmp.Or for selectors and functions, which cannot be compared.
func firstSet[Option any](choices ...Option) (first Option) {
	for _, choice := range choices {
		if !reflect.ValueOf(&choice).Elem().IsNil() {
			return choice
		}
	}
	return first
}

// partFor returns the key that stands for a namespace.
func (r reach) partFor(namespace string) string {
	if _, named := r[namespace]; named {
		return namespace
	}
	return cache.AllNamespaces
}

// shardedKind is a kind of which a cache has only a share.
type shardedKind struct {
	kind
	resource    schema.GroupVersionResource
	reach       reach
	byNamespace bool                   // the cache has an informer for each key of reach
	unlabelled  map[string]*unlabelled // by the keys of reach
}

func newShardedKind(kind kind, given cache.ByObject, options cache.Options, mapper meta.RESTMapper) (*shardedKind, error) {
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	}
	namespaced := mapping.Scope.Name() == meta.RESTScopeNameNamespace
	k := &shardedKind{kind: kind, resource: mapping.Resource, reach: reachOf(given, options, namespaced), unlabelled: map[string]*unlabelled{}}
	k.byNamespace = len(given.Namespaces) > 0 || namespaced && given.Namespaces == nil && len(options.DefaultNamespaces) > 0
	for namespace := range k.reach {
		k.unlabelled[namespace] = newUnlabelled(k, namespace)
	}
	return k, nil
}

// narrow returns the options of the kind's share.
func (k *shardedKind) narrow(given cache.ByObject, held labels.Requirement, marks compactor) cache.ByObject {
	if !k.byNamespace {
		all := k.reach[cache.AllNamespaces]
		given.Label, given.Field, given.Transform = all.labels.Add(held), all.fields, marks.before(all.transform)
		return given
	}
	configs := given.Namespaces
	given.Namespaces = map[string]cache.Config{}
	for namespace, part := range k.reach {
		config := configs[namespace]
		config.LabelSelector, config.FieldSelector, config.Transform = part.labels.Add(held), part.fields, marks.before(part.transform)
		given.Namespaces[namespace] = config
	}
	return given
}
