package bridge

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenure-cp/tenure/api"
)

// keyPatterns are annotation keys. One that ends in * stands for all that start with the rest.
type keyPatterns []string

// controllersKeys are written by programs. Adding one changes the fingerprint of every object that
// has it, which then counts as a user's change.
var controllersKeys = keyPatterns{
	"autoscaling.alpha.kubernetes.io/conditions",
	"autoscaling.alpha.kubernetes.io/current-metrics",
	"batch.kubernetes.io/job-tracking",
	"control-plane.alpha.kubernetes.io/leader",
	"deployment.kubernetes.io/*",
	"deprecated.daemonset.template.generation",
	"endpoints.kubernetes.io/*",
	"kopf.zalando.org/*",
	"kubectl.kubernetes.io/last-applied-configuration",
	"pv.kubernetes.io/*",
	"tenure.internal/*",
	"volume.beta.kubernetes.io/storage-provisioner",
	"volume.kubernetes.io/*",
}

func ignoring(keys []string) (keyPatterns, error) {
	for _, key := range keys {
		example := key
		if prefix, ok := strings.CutSuffix(key, "*"); ok {
			example = prefix + "x"
		}
		if len(validation.IsQualifiedName(strings.ToLower(example))) > 0 {
			return nil, api.Invalid("ignore-key", "%q is not an annotation key; write one such as example.com/synced, or example.com/*", key)
		}
	}
	return slices.Concat(controllersKeys, keys), nil
}

func (p keyPatterns) match(key string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		prefix, open := strings.CutSuffix(pattern, "*")
		return key == pattern || open && strings.HasPrefix(key, prefix)
	})
}

// authored is the part of an object that users write. Fingerprints are stored, so its JSON must never change.
type authored struct {
	UID         types.UID               `json:"uid"`
	Labels      map[string]string       `json:"labels,omitempty"`
	Annotations map[string]string       `json:"annotations,omitempty"`
	Owners      []metav1.OwnerReference `json:"owners,omitempty"`
	Content     any                     `json:"content"`
}

// fingerprint changes when a user changes the object.
func fingerprint(object *unstructured.Unstructured, ignored keyPatterns, fields ...IgnoredField) (string, error) {
	a := authored{
		UID: object.GetUID(), Labels: usersLabels(object), Annotations: object.GetAnnotations(),
		Owners: object.GetOwnerReferences(),
	}
	maps.DeleteFunc(a.Annotations, func(key, _ string) bool { return ignored.match(key) })
	content := maps.Clone(object.Object)
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(content, field)
	}
	a.Content = content
	for _, field := range fields {
		a.Content = without(a.Content, field.path)
	}
	if a.Content == nil {
		a.Content = struct{}{} // as for an object that never had any
	}
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(a); err != nil { // it sorts the keys of maps
		return "", fmt.Errorf("take the fingerprint of %s: %w", object.GetName(), err)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16]), nil
}

// usersLabels leaves out Tenure's own, so that a stamp costs no report and no policy can chase its own result.
func usersLabels(object *unstructured.Unstructured) map[string]string {
	labels := object.GetLabels()
	maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, api.LabelPrefix) })
	return labels
}
