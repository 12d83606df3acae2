package kube

import (
	"bytes"
	"encoding/json"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
	"github.com/tenure-cp/tenure/api"
)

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
