package kube

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-cp/tenure/agentclient"
)

// Object is a Kubernetes object: typed, unstructured or metadata alone.
type Object interface {
	metav1.Object
	runtime.Object
}

// Identify returns the identity under which obj is claimed, which is the same in every API version.
func (f *Fence) Identify(obj Object) (agentclient.Object, error) {
	kind, err := f.kindOf(obj)
	if err != nil {
		return agentclient.Object{}, err
	}
	id := f.identity(kind.GroupKind(), obj.GetNamespace(), obj.GetName())
	id.Aspect = f.config.Aspect
	return id, id.Validate()
}

func (f *Fence) identity(kind schema.GroupKind, namespace, name string) agentclient.Object {
	return agentclient.Object{Cluster: f.config.Cluster, Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
}

func (f *Fence) kindOf(obj Object) (schema.GroupVersionKind, error) {
	stated := obj.GetObjectKind().GroupVersionKind()
	switch obj.(type) {
	case runtime.Unstructured, *metav1.PartialObjectMetadata:
		// A metadata client returns its objects under the wrapper's own kind.
		if stated.Kind == "" || stated.Version == "" || stated.Group == metav1.GroupName {
			return stated, errors.New("the object does not say what it is; set its apiVersion and kind")
		}
		return stated, nil
	}
	// Clients clear a typed object's TypeMeta, so its Go type decides.
	kinds, _, err := f.config.Scheme.ObjectKinds(obj)
	if err != nil {
		return stated, fmt.Errorf("the kind of %T is unknown; add it to kube.Config.Scheme: %w", obj, err)
	}
	for _, kind := range kinds {
		if kind == stated {
			return kind, nil
		}
	}
	for _, kind := range kinds {
		if kind.GroupKind() != kinds[0].GroupKind() {
			return stated, fmt.Errorf("%T may be any of %v; set its apiVersion and kind", obj, kinds)
		}
	}
	return kinds[0], nil
}
