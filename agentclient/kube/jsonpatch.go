package kube

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
)

const (
	uidPath     = "/metadata/uid"
	versionPath = "/metadata/resourceVersion"
	labelsPath  = "/metadata/labels"
)

// parseJSONPatch guards a patch with further operations, which come last and so override those of the caller.
func (p *payload) parseJSONPatch(body []byte, labelled bool) error {
	var given, operations []fields
	if err := json.Unmarshal(body, &given); err != nil {
		return err
	}
	dropsLabels := false
	written := fields{} // its keys are the labels that the patch sets
	for _, operation := range given {
		var op, path, from string
		err := errors.Join(operation.get("op", &op), operation.get("path", &path), operation.get("from", &from))
		key := strings.ReplaceAll(path[strings.LastIndexByte(path, '/')+1:], "~1", "/")
		switch {
		case err != nil, op == "test":
		case path == "", path == "/metadata", op == "move" && from == "/metadata":
			err = errWholeMetadata
		case path == uidPath:
			err = operation.get("value", &p.uid)
		case path == versionPath:
			err = operation.get("value", &p.resourceVersion)
		case path == labelsPath:
			dropsLabels = op == "remove" || string(operation["value"]) == null
			var labels fields
			err = labels.parse(operation["value"])
			maps.Copy(written, labels)
		case op == "move" && from == labelsPath:
			dropsLabels = true
		case strings.HasPrefix(path, labelsPath+"/"):
			written[key] = nil
		case strings.HasPrefix(path, "/metadata/"), operation["value"] == nil:
		case marks.Is(key):
			continue // it copies a mark, as into a pod template
		default:
			operation["value"] = withoutCopiedMarks(operation["value"])
		}
		if err != nil {
			return err
		}
		operations = append(operations, operation)
	}
	p.guard = func(v version) []byte {
		all := append(slices.Clone(operations), add(uidPath, encode(v.UID)), add(versionPath, encode(v.ResourceVersion)))
		if !labelled {
			return encode(all)
		}
		if dropsLabels || p.dryRun && len(v.Labels) == 0 { // a dry run has no stamp before it
			all = append(all, add(labelsPath, encode(fields{})))
		}
		for label := range written {
			if marks.Is(label) { // Removing what is absent is an error, so it is added first.
				all = append(all, add(labelPath(label), encode("")), fields{"op": encode("remove"), "path": encode(labelPath(label))})
			}
		}
		for label, value := range v.marks {
			all = append(all, add(labelPath(label), encode(value)))
		}
		return encode(all)
	}
	return nil
}

func labelPath(label string) string { return labelsPath + "/" + strings.ReplaceAll(label, "/", "~1") }

func add(path string, value json.RawMessage) fields {
	return fields{"op": encode("add"), "path": encode(path), "value": value}
}
