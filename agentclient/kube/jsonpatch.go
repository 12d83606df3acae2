package kube

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

const (
	uidPath     = "/metadata/uid"
	versionPath = "/metadata/resourceVersion"
	labelsPath  = "/metadata/labels"
)

// parseJSONPatch guards a patch with further operations, which come last and so override those of the caller.
func (p *payload) parseJSONPatch(body []byte, labelled bool) error {
	var operations []fields
	if err := json.Unmarshal(body, &operations); err != nil {
		return err
	}
	dropsLabels := false
	for _, operation := range operations {
		var op, path, from string
		err := errors.Join(operation.get("op", &op), operation.get("path", &path), operation.get("from", &from))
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
		case op == "move" && from == labelsPath:
			dropsLabels = true
		}
		if err != nil {
			return err
		}
	}
	p.guard = func(v version) []byte {
		all := append(slices.Clone(operations), add(uidPath, encode(v.UID)), add(versionPath, encode(v.ResourceVersion)))
		if !labelled {
			return encode(all)
		}
		if dropsLabels || p.dryRun && len(v.Labels) == 0 { // a dry run has no stamp before it
			all = append(all, add(labelsPath, encode(fields{})))
		}
		for _, label := range markLabels {
			// Removing what is absent is an error, so an unwanted mark is added first.
			path := labelsPath + "/" + strings.ReplaceAll(label, "/", "~1")
			all = append(all, add(path, encode(v.marks[label])))
			if v.marks[label] == "" {
				all = append(all, fields{"op": encode("remove"), "path": encode(path)})
			}
		}
		return encode(all)
	}
	return nil
}

func add(path string, value json.RawMessage) fields {
	return fields{"op": encode("add"), "path": encode(path), "value": value}
}
