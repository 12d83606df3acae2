package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileBytes is the size limit of one file.
const MaxFileBytes = 32 << 20

var startsAsJSON = regexp.MustCompile(`^\s*//|^[\s\[]*\{\s*["/]`)

// readText returns a file as UTF-8. Only a byte order mark can say that it is UTF-16.
func readText(in io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(in, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > MaxFileBytes {
		return nil, fmt.Errorf("the file is over the limit of %d MiB; split it", MaxFileBytes>>20)
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	line := 0
	for content := range bytes.Lines(text) {
		line++
		if !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8, or as UTF-16 with a byte order mark", line)
		}
	}
	// Files that were joined end to end have a mark at the start of each.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}

// parse returns the root of each document or, with an error, of those before the fault.
func parse(text []byte) (roots []*yaml.Node, _ error) {
	jsonErr := checkJSON(text)
	if jsonErr == nil {
		return parseJSON(text)
	}
	for stream := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := stream.Decode(&document); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil && startsAsJSON.Match(text) && !bytes.Contains(text, []byte("\n---")):
			return roots, jsonErr // YAML's parser would blame the wrong line
		case err != nil:
			return roots, fmt.Errorf("not valid YAML or JSON (%s); check the quotes, indent with spaces, and look for pasted no-break spaces or ``` lines", strings.TrimPrefix(err.Error(), "yaml: "))
		}
		markJSONValues(&document, false)
		roots = append(roots, document.Content...)
	}
}

// checkJSON says where text stops being a series of JSON values.
func checkJSON(text []byte) error {
	for stream := json.NewDecoder(bytes.NewReader(text)); ; {
		start := stream.InputOffset()
		err := stream.Decode(new(json.RawMessage))
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			continue
		}
		// A stream's own offsets leave out the space between values.
		end := int64(len(text))
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text[start:], new(json.RawMessage))); ok {
			end = start + syntax.Offset
		}
		line := 1 + bytes.Count(text[:max(0, end-1)], []byte("\n"))
		return fmt.Errorf("not valid JSON (line %d: %w); check the commas and quotes, and use YAML for comments", line, err)
	}
}

// markJSONValues keeps 1.0 a number, and null no text, in JSON that only YAML's parser takes:
// between --- lines, with a comment or a last comma, or pasted into a YAML file.
func markJSONValues(node *yaml.Node, inJSON bool) {
	if node.Kind == yaml.MappingNode && len(node.Content) > 0 {
		inJSON = node.Style&yaml.FlowStyle != 0 && node.Content[0].Style == yaml.DoubleQuotedStyle
	}
	if inJSON && node.Tag == "!!float" && strings.ContainsAny(node.Value, ".eE") {
		node.Style |= yaml.TaggedStyle
	}
	if inJSON && node.Tag == "!!null" {
		node.Value = ""
	}
	for _, child := range node.Content {
		markJSONValues(child, inJSON)
	}
}

// parseJSON exists because YAML's parser refuses some JSON: surrogate pairs, and values that follow each other.
func parseJSON(text []byte) ([]*yaml.Node, error) {
	stream := json.NewDecoder(bytes.NewReader(text))
	stream.UseNumber()
	open := []*yaml.Node{{}}
	for line, offset := 1, int64(0); ; offset = stream.InputOffset() {
		token, err := stream.Token()
		if errors.Is(err, io.EOF) {
			return open[0].Content, nil
		} else if err != nil {
			return nil, err
		}
		line += bytes.Count(text[offset:stream.InputOffset()], []byte("\n"))
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		node, parent := jsonNode(token), open[len(open)-1]
		node.Line = line
		parent.Content = append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
}

func jsonNode(token json.Token) *yaml.Node {
	switch token {
	case json.Delim('{'):
		return &yaml.Node{Kind: yaml.MappingNode}
	case json.Delim('['):
		return &yaml.Node{Kind: yaml.SequenceNode}
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
	if _, ok := token.(string); ok {
		node.Style = yaml.DoubleQuotedStyle
	} else if _, ok := token.(json.Number); ok && strings.ContainsAny(node.Value, ".eE") {
		node.Style, node.Tag = yaml.TaggedStyle, "!!float" // JSON quotes its text, so 1.10 is meant as a number
	}
	return node
}
