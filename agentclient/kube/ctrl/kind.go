package ctrl

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// kind is a kind in one of the forms that a cache has an informer for: typed, unstructured or metadata alone.
type kind struct {
	schema.GroupVersionKind
	prototype client.Object
}

func kindOf(prototype client.Object, scheme *runtime.Scheme) (kind, error) {
	gvk, err := apiutil.GVKForObject(prototype, scheme)
	if err != nil {
		return kind{}, fmt.Errorf("the kind of %T is unknown; add it to the manager's scheme, or set its apiVersion and kind: %w", prototype, err)
	}
	return kind{gvk, prototype.DeepCopyObject().(client.Object)}, nil
}

func (k kind) asMetadata() kind {
	metadata := &metav1.PartialObjectMetadata{}
	metadata.SetGroupVersionKind(k.GroupVersionKind)
	return kind{k.GroupVersionKind, metadata}
}

func (k kind) newObject() client.Object { return k.prototype.DeepCopyObject().(client.Object) }

func (k kind) newList(scheme *runtime.Scheme) (client.ObjectList, error) {
	var list client.ObjectList
	switch k.prototype.(type) {
	case *metav1.PartialObjectMetadata:
		return k.newMetadataList(), nil
	case runtime.Unstructured:
		list = &unstructured.UnstructuredList{}
	default:
		typed, err := scheme.New(k.listKind())
		if err != nil {
			return nil, err
		}
		list = typed.(client.ObjectList)
	}
	list.GetObjectKind().SetGroupVersionKind(k.listKind())
	return list, nil
}

func (k kind) newMetadataList() *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(k.listKind())
	return list
}

func (k kind) listKind() schema.GroupVersionKind { return k.GroupVersion().WithKind(k.Kind + "List") }
