package manifest

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// These bound what aliases can make of a file.
const (
	expansionAllowance = 16 << 20
	expansionFactor    = 10 // of the file's size, which no ordinary file without aliases reaches
	bytesPerValue      = 16
	maxDepth           = 100
)

// decoder walks the documents of one file.
type decoder struct {
	file            string
	document        int
	expanded, depth int
	maxExpanded     int
	warnings        *warnings
}

// entry is one key of a mapping.
type entry struct {
	key, field string
	at, value  *yaml.Node
}

// errorf continues a sentence that starts with the field.
func (d *decoder) errorf(at *yaml.Node, field, format string, args ...any) error {
	const maxFieldRunes = 200
	if field == "" {
		field = "the document"
	}
	return fmt.Errorf("%s: %.*s %s", Place{File: d.file, Document: d.document, Line: at.Line}, maxFieldRunes, field, fmt.Sprintf(format, args...))
}

func join(field, key string) string { return strings.TrimPrefix(field+"."+key, ".") }

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// visit follows an alias, and counts the value against the file's limit.
func (d *decoder) visit(node *yaml.Node, field string) (*yaml.Node, error) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	d.expanded += bytesPerValue + len(node.Value)
	if d.expanded > d.maxExpanded {
		return nil, d.errorf(node, field, "takes the file past %d MiB with its aliases expanded; use fewer, or split the file", d.maxExpanded>>20)
	}
	if d.depth > maxDepth {
		return nil, d.errorf(node, field, "is over %d levels deep; flatten it, and check that no alias contains itself", maxDepth)
	}
	if node.Style&yaml.TaggedStyle != 0 && (!strings.HasPrefix(node.Tag, "!!") || node.Tag == "!!binary") {
		return nil, d.errorf(node, field, "has the tag %s, which is not supported; put text in quotes", node.Tag)
	}
	return node, nil
}

// each calls do with the items of a list.
func (d *decoder) each(list *yaml.Node, field string, do func(item *yaml.Node, field string) error) error {
	if list.Kind != yaml.SequenceNode && !isNull(list) {
		return d.errorf(list, field, "must be a list; start each item with a dash")
	}
	for i, item := range list.Content {
		field := fmt.Sprintf("%s[%d]", field, i)
		item, err := d.visit(item, field)
		if err == nil {
			err = do(item, field)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// entries returns a mapping's keys, followed by those that << merges into it.
func (d *decoder) entries(mapping *yaml.Node, field string) ([]entry, error) {
	if mapping.Kind != yaml.MappingNode {
		return nil, d.errorf(mapping, field, "must be a mapping; write it as key: value")
	}
	var entries, merged []entry
	seen := map[string]bool{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, err := d.visit(mapping.Content[i], field)
		if err != nil {
			return nil, err
		}
		if key.Kind != yaml.ScalarNode {
			return nil, d.errorf(key, field, "has a key that is not text; put it in quotes")
		}
		e := entry{key: key.Value, field: join(field, key.Value), at: key}
		if seen[e.key] {
			return nil, d.errorf(key, e.field, "is repeated; keep one, or put --- between documents")
		}
		seen[e.key] = true
		if e.value, err = d.visit(mapping.Content[i+1], e.field); err != nil {
			return nil, err
		}
		if key.Tag != "!!merge" {
			entries = append(entries, e)
		} else if merged, err = d.merge(e.value, field); err != nil {
			return nil, err
		}
	}
	for _, e := range merged {
		if !seen[e.key] {
			seen[e.key] = true
			entries = append(entries, e)
		}
	}
	return entries, nil
}

func (d *decoder) merge(from *yaml.Node, field string) (merged []entry, err error) {
	d.depth++
	defer func() { d.depth-- }()
	if from.Kind != yaml.SequenceNode {
		return d.entries(from, field)
	}
	err = d.each(from, field, func(item *yaml.Node, _ string) error {
		entries, err := d.entries(item, field)
		merged = append(merged, entries...)
		return err
	})
	return merged, err
}
