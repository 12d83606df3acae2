package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

var (
	// The library quotes the text that it would itself read as something else. Readers of YAML 1.1, such as
	// kubectl and PyYAML, also take these for a truth value, a merge, a number or a time.
	typedInYAML11 = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|<<|=|[-+.0-9][-+.:_ 0-9a-fotxz]*)$`)
	// A block with space or empty lines at either end needs marks that depend on where it stands in the document.
	fitsABlock = regexp.MustCompile(`(?s)^\S.*\S\n?$`)
)

func writeYAML(out io.Writer, item proto.Message, kind string, l layout) error {
	text, err := marshal(item, l)
	if err != nil {
		return err
	}
	return writeAsYAML(out, text, kind, l)
}

// SparseYAML writes a resource without the fields that are empty, as people write it in a file.
func SparseYAML(item proto.Message, kind string) ([]byte, error) {
	text, err := protojson.Marshal(item)
	if err != nil {
		return nil, err
	}
	var document bytes.Buffer
	err = writeAsYAML(&document, text, kind, layout{})
	return document.Bytes(), err
}

func writeAsYAML(out io.Writer, text []byte, kind string, l layout) error {
	var fields map[string]any
	if err := json.Unmarshal(text, &fields); err != nil {
		return err
	}
	if kind != "" {
		fields["kind"] = kind
	}
	root := yamlNode(fields)
	if l.element {
		root = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{root}}
	}
	var document strings.Builder
	encoder := yaml.NewEncoder(&document)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil {
		return err
	}
	_, err := fmt.Fprint(out, l.before, EscapeQuoted(document.String()))
	return err
}

// yamlNode chooses, for a value from JSON, the spelling on which all readers of YAML agree.
func yamlNode(value any) *yaml.Node {
	switch value := value.(type) {
	case map[string]any:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, yamlText(key), yamlNode(value[key]))
		}
		return node
	case []any:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value {
			node.Content = append(node.Content, yamlNode(item))
		}
		return node
	case string:
		return yamlText(value)
	case float64:
		// YAML 1.1 reads 1e+21 as text, so there is no exponent.
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatFloat(value, 'f', -1, 64)}
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatBool(value)}
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}
}

func yamlText(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	needsEscapes := strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !harmless(r) })
	if needsEscapes || typedInYAML11.MatchString(text) || strings.Contains(text, "\n") && !fitsABlock.MatchString(text) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
