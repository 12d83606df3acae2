package ctrl

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
)

// childIndex is an index of children.
type childIndex struct {
	name     string
	valuesOf func(child metav1.Object) []string
	valueFor func(parent agentclient.Object) string
}

var byParentLabel = childIndex{
	name: marks.Parent, valueFor: marks.ParentValue,
	valuesOf: func(child metav1.Object) []string {
		if parent := child.GetLabels()[marks.Parent]; parent != "" {
			return []string{parent}
		}
		return nil
	},
}

// byController leaves out the children that have a parent label, which are nearly all.
var byController = childIndex{
	name: marks.Parent + "/controller",
	valueFor: func(parent agentclient.Object) string {
		return controllerValue(schema.GroupKind{Group: parent.Group, Kind: parent.Kind}, parent.Namespace, parent.Name)
	},
	valuesOf: func(child metav1.Object) []string {
		ref := metav1.GetControllerOfNoCopy(child)
		if ref == nil || child.GetLabels()[marks.Parent] != "" {
			return nil
		}
		// The reference does not say whether the parent has a namespace.
		kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
		return []string{controllerValue(kind, child.GetNamespace(), ref.Name), controllerValue(kind, "", ref.Name)}
	},
}

func controllerValue(kind schema.GroupKind, namespace, name string) string {
	return kind.String() + "/" + namespace + "/" + name
}

// childSource is an informer of the manager's cache, with the indexes that are added to it.
type childSource struct {
	cache   cache.Cache
	kind    kind
	indexes []childIndex
}

func (s childSource) addIndexes() error {
	for _, index := range s.indexes {
		err := s.cache.IndexField(context.Background(), s.kind.newObject(), index.name, func(child client.Object) []string { return index.valuesOf(child) })
		if err != nil {
			return fmt.Errorf("index each %s by its parent: %w", s.kind.Kind, err)
		}
	}
	return nil
}

// childrenOf returns objects that the caller must not change.
func (s childSource) childrenOf(ctx context.Context, parent agentclient.Object, scheme *runtime.Scheme) (children []runtime.Object, err error) {
	for _, index := range s.indexes {
		list, err := s.kind.newList(scheme)
		if err != nil {
			return nil, err
		}
		if err := s.cache.List(ctx, list, client.MatchingFields{index.name: index.valueFor(parent)}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		items, err := meta.ExtractList(list)
		if err != nil {
			return nil, err
		}
		children = append(children, items...)
	}
	return children, nil
}

// childrenOf returns objects that the caller must not change.
func (u *unlabelled) childrenOf(ctx context.Context, parent agentclient.Object) (children []runtime.Object, err error) {
	if err := u.awaitSync(ctx); err != nil {
		return nil, err
	}
	for _, index := range []childIndex{byParentLabel, byController} {
		items, err := u.ByIndex(index.name, index.valueFor(parent))
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			children = append(children, item.(runtime.Object))
		}
	}
	return children, nil
}
