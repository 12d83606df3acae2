package bridge

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// anyPart stands in a path for every key of a map and every item of a list.
const anyPart = "*"

// IgnoredField is a field that fingerprints leave out.
type IgnoredField struct {
	resource string // as [Resource.String] writes it; empty means all
	path     []string
}

var (
	fieldPath = regexp.MustCompile(`^(\.(\\\.|[^.\[\]\\\s])+(\[\*\])?)+$`)
	pathPart  = regexp.MustCompile(`(\\\.|[^.\[\]])+`)
)

// ParseIgnoredField reads [RESOURCE:]PATH, as in "deployments.apps:spec.replicas". resources are those that the bridge reports.
func ParseIgnoredField(text string, resources []Resource) (f IgnoredField, err error) {
	path := text
	if name, rest, found := strings.Cut(text, ":"); found {
		resource, err := ParseResource(name)
		if err != nil {
			return f, err
		}
		f.resource, path = resource.String(), rest
		if !slices.ContainsFunc(resources, func(r Resource) bool { return r.String() == f.resource }) {
			return f, fmt.Errorf("%q names %s, which is not in --resources; write it as it is there", text, resource)
		}
	}
	path = "." + strings.TrimPrefix(path, ".")
	if !fieldPath.MatchString(path) {
		return f, fmt.Errorf(`%q is not a field; write one such as spec.replicas, spec.containers[*].resources or data.app\.conf`, text)
	}
	for _, part := range pathPart.FindAllString(path, -1) {
		f.path = append(f.path, strings.ReplaceAll(part, `\.`, "."))
	}
	if f.path[0] == "metadata" {
		return f, fmt.Errorf("%q is in the object's metadata; leave an annotation out with --ignore-key, and note that labels always count", text)
	}
	return f, nil
}

// without returns a value from JSON without what is at path, and changes nothing of the original. It returns nil for a map
// that is left empty, so that a field which brought its parent with it leaves no trace.
func without(value any, path []string) any {
	if len(path) == 0 {
		return nil
	}
	switch value := value.(type) {
	case map[string]any:
		rest := maps.Clone(value)
		for key, child := range value {
			if path[0] != key && path[0] != anyPart {
				continue
			}
			rest[key] = without(child, path[1:])
			if rest[key] == nil {
				delete(rest, key)
			}
		}
		if len(rest) == 0 {
			return nil
		}
		return rest
	case []any:
		if path[0] != anyPart {
			return value
		}
		if len(path) == 1 {
			return nil
		}
		rest := make([]any, len(value))
		for i, item := range value {
			rest[i] = without(item, path[1:])
		}
		return rest
	default:
		return value
	}
}
