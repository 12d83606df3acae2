package auth

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// These types are the shape of an --auth-config file. The decoder's errors show their names.
type (
	configFile struct {
		Tokens     listOfTokens               `yaml:"tokens"`
		Kubernetes located[kubernetesSection] `yaml:"kubernetes"`
		Bindings   listOfBindings             `yaml:"bindings"`
	}
	listOfTokens   []located[tokenSection]
	listOfBindings []located[bindingSection]
	nameList       []located[string]

	tokenSection struct {
		Name located[string] `yaml:"name"`
		File located[string] `yaml:"file"`
	}
	kubernetesSection struct {
		Audiences  nameList        `yaml:"audiences"`
		Kubeconfig located[string] `yaml:"kubeconfig"`
	}
	bindingSection struct {
		Role            located[Role] `yaml:"role"`
		Tokens          nameList      `yaml:"tokens"`
		CommonNames     nameList      `yaml:"commonNames"`
		SpiffeIDs       nameList      `yaml:"spiffeIDs"`
		ServiceAccounts nameList      `yaml:"serviceAccounts"`
		Agents          nameList      `yaml:"agents"`
		Clusters        nameList      `yaml:"clusters"`
		Namespaces      nameList      `yaml:"namespaces"`
		Preempt         located[bool] `yaml:"preempt"`
	}
)

// lineNumber is where a value is in the file. It is 0 for a value that was left out.
type lineNumber int

func (n *lineNumber) UnmarshalYAML(node *yaml.Node) error {
	*n = lineNumber(node.Line)
	return nil
}

// located is a value with its line.
type located[T any] struct {
	value T
	line  lineNumber
}

// UnmarshalYAML takes a function, because decoding a node would allow unknown fields.
func (l *located[T]) UnmarshalYAML(decode func(any) error) error {
	return cmp.Or(decode(&l.line), decode(&l.value))
}

// UnmarshalYAML decodes each list by itself. One decoder limits how far aliases may
// expand in all, and a long list that many bindings share would pass that limit.
func (l *nameList) UnmarshalYAML(node *yaml.Node) error {
	type listOfNames nameList
	return node.Decode((*listOfNames)(l))
}

func (l nameList) line() lineNumber {
	if len(l) == 0 {
		return 0
	}
	return l[0].line
}

// quotedValue matches the start of a value in one of the decoder's errors. It might be a secret.
var quotedValue = regexp.MustCompile("(?s) `.*`")

func decodeFile(data []byte) (configFile, error) {
	root, err := onlyDocument(data)
	if err != nil {
		return configFile{}, err
	}
	var file configFile
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); err != nil {
		cause := err.Error()
		if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
			cause = mismatch.Errors[0]
		}
		return configFile{}, fmt.Errorf("%s; compare the file with the example in the manual's page on security", quotedValue.ReplaceAllString(cause, ""))
	}
	return file, refuseBlanks(root, place{})
}

// onlyDocument returns the file's first document. Only empty ones may follow it.
func onlyDocument(data []byte) (*yaml.Node, error) {
	var first yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	err := decoder.Decode(&first)
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the file is empty; give it bindings")
	}
	if err != nil {
		return nil, err
	}
	for {
		var next yaml.Node
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			return first.Content[0], nil
		}
		if err != nil || next.Content[0].Tag != "!!null" {
			return nil, errors.New("the file has more than one YAML document; join them")
		}
	}
}

// refuseBlanks refuses every null and every empty list. The decoder treats them as left
// out, so a binding with a blank "namespaces:" would be allowed in every namespace.
func refuseBlanks(node *yaml.Node, at place) error {
	at.line = lineNumber(node.Line)
	if node.Tag == "!!null" || node.Kind == yaml.SequenceNode && len(node.Content) == 0 {
		return at.errorf("is empty; give it a value, or leave it out")
	}
	for i, child := range node.Content {
		childAt := at.item(i, 0)
		if node.Kind == yaml.MappingNode { // whose keys and values alternate
			childAt = at.field(node.Content[i-i%2].Value, 0)
		}
		if err := refuseBlanks(child, childAt); err != nil {
			return err
		}
	}
	return nil
}

// place names a part of the file in an error, as in "line 3: bindings[0].role". No
// error quotes a value, which might be a secret. A part that is left out has its parent's line.
type place struct {
	path string
	line lineNumber
}

func (p place) field(name string, line lineNumber) place {
	return place{path: strings.TrimPrefix(p.path+"."+name, "."), line: cmp.Or(line, p.line)}
}

func (p place) item(index int, line lineNumber) place {
	return place{path: fmt.Sprintf("%s[%d]", p.path, index), line: cmp.Or(line, p.line)}
}

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s %s", p.line, cmp.Or(p.path, "the file"), fmt.Sprintf(format, args...))
}
