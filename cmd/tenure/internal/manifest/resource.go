package manifest

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// The values of a document's kind.
const (
	KindPolicy = "Policy"
	KindAgent  = "Agent"
)

var (
	// listKinds maps the key of a printed list to the kind of its items.
	listKinds = map[string]string{"policies": KindPolicy, "agents": KindAgent}
	// printedKinds tells the kind of printed JSON, which has none, by a field that only the server writes.
	printedKinds = map[string]string{"generation": KindPolicy, "liveMembers": KindAgent}
	outputOnly   = map[string][]string{
		KindPolicy: {"generation", "status", "createTime", "create_time"},
		KindAgent:  {"liveMembers", "live_members", "conditions", "freeze", "createTime", "create_time"},
	}
)

func (s *Set) addDocument(d *decoder, root *yaml.Node) error {
	if isNull(root) {
		return nil
	}
	s.Documents++
	if root.Kind == yaml.SequenceNode {
		return d.each(root, "", func(item *yaml.Node, field string) error { return s.add(d, item, field, "") })
	}
	entries, err := d.entries(root, "")
	if err != nil {
		return err
	}
	if len(entries) == 0 || slices.ContainsFunc(entries, func(e entry) bool { return listKinds[e.key] == "" }) {
		return s.add(d, root, "", "")
	}
	for _, list := range entries {
		add := func(item *yaml.Node, field string) error { return s.add(d, item, field, listKinds[list.key]) }
		if err := d.each(list.value, list.field, add); err != nil {
			return err
		}
	}
	return nil
}

// add reads one resource. kind is what it is unless it says otherwise.
func (s *Set) add(d *decoder, node *yaml.Node, field, kind string) error {
	entries, err := d.entries(node, field)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.key == "apiVersion" && e.value.Value == "tenure.internal/v1" }); i >= 0 {
		return d.errorf(entries[i].at, entries[i].field, "is that of a Kubernetes resource; give this file to kubectl, and the bridge applies it")
	}
	kind = kindOf(entries, kind)
	if kind == "" {
		if i := slices.IndexFunc(entries, func(e entry) bool { return e.key == "kind" }); i >= 0 {
			return d.errorf(entries[i].at, entries[i].field, "is %+.60q; write kind: Policy or kind: Agent", entries[i].value.Value)
		}
		return d.errorf(node, join(field, "kind"), "is missing; write kind: Policy or kind: Agent")
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.key == "kind" || slices.Contains(outputOnly[kind], e.key) })

	place := Place{File: d.file, Document: d.document, Line: node.Line, Field: field}
	var namespace, name string
	if kind == KindPolicy {
		policy := &tenurev1.Policy{}
		err = d.fill(policy.ProtoReflect(), entries)
		respellOperators(policy)
		namespace, name = policy.GetNamespace(), policy.GetName()
		s.Policies = append(s.Policies, Placed[*tenurev1.Policy]{policy, place})
	} else {
		agent := &tenurev1.Agent{}
		err = d.fill(agent.ProtoReflect(), entries)
		name, s.Agents = agent.GetName(), append(s.Agents, Placed[*tenurev1.Agent]{agent, place})
		s.OpenMode[name] = slices.ContainsFunc(entries, isOpenMode)
	}
	if err != nil {
		return err
	}
	id := fmt.Sprintf("%s %q", strings.ToLower(kind), name)
	if namespace != "" {
		id += fmt.Sprintf(" in namespace %q", namespace)
	}
	if first, repeated := s.seen[id]; repeated && name != "" {
		return d.errorf(node, join(field, "name"), "repeats %s from %s; keep one of them", id, first)
	}
	s.seen[id] = place
	return nil
}

func isOpenMode(e entry) bool {
	return e.key == "mode" && strings.EqualFold(e.value.Value, tenurev1.Agent_MODE_UNSPECIFIED.String())
}

// respellOperators lets operators take any letter case, as enums do. The API has them as text, as Kubernetes does.
func respellOperators(policy *tenurev1.Policy) {
	for _, selector := range policy.GetSelectors() {
		for _, expression := range selector.GetLabelSelector().GetMatchExpressions() {
			for _, operator := range []string{"In", "NotIn", "Exists", "DoesNotExist"} {
				if strings.EqualFold(operator, expression.GetOperator()) {
					expression.Operator = operator
				}
			}
		}
	}
}

func kindOf(entries []entry, implied string) string {
	for _, e := range entries {
		if e.key == "kind" {
			for _, kind := range listKinds {
				if strings.EqualFold(kind, e.value.Value) {
					return kind
				}
			}
			return ""
		}
		if implied == "" {
			implied = printedKinds[e.key]
		}
	}
	return implied
}

// Settings returns a copy of a resource of a kind, without its etag and the fields that only the server writes.
func Settings[M proto.Message](kind string, resource M) M {
	settings := proto.CloneOf(resource)
	message := settings.ProtoReflect()
	for _, name := range append([]string{"etag"}, outputOnly[kind]...) {
		if field := message.Descriptor().Fields().ByJSONName(name); field != nil {
			message.Clear(field)
		}
	}
	return settings
}
