package kube

import (
	"bytes"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
	"github.com/tenure-cp/tenure/api"
)

// withoutNewCopies is withoutCopiedMarks, unless the stored object has such a copy in its selector, which cannot change.
func (v version) withoutNewCopies(value json.RawMessage) json.RawMessage {
	if !bytes.Contains(value, []byte(api.LabelPrefix)) {
		return value
	}
	var stored struct {
		Spec struct{ Selector metav1.LabelSelector }
	}
	_ = json.Unmarshal(v.body, &stored) // A kind with another shape has no such selector.
	for key := range stored.Spec.Selector.MatchLabels {
		if marks.Varies(key) {
			return value
		}
	}
	return withoutCopiedMarks(value)
}

// withoutCopiedMarks removes the marks that came into a JSON value with a copy of an object's labels. In a pod
// template they would roll the pods at each change of holder, and in a selector they would stop matching.
// A copy is known by a mark that varies, such as the token. So a selector that names only the agent stays.
func withoutCopiedMarks(value json.RawMessage) json.RawMessage {
	if !bytes.Contains(value, []byte(api.LabelPrefix)) {
		return value
	}
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil {
		for i, item := range items {
			items[i] = withoutCopiedMarks(item)
		}
		return encode(items)
	}
	var object fields
	if object.parse(value) != nil {
		return value // it is text
	}
	copied := false
	for key, field := range object {
		copied = copied || marks.Varies(key) && string(field) != null
	}
	for key, field := range object {
		if copied && marks.Is(key) {
			delete(object, key)
		} else {
			object[key] = withoutCopiedMarks(field)
		}
	}
	return encode(object)
}
