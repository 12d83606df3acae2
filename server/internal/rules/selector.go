package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// specificity is how narrowly a selector picks objects. The greater wins.
type specificity int

const (
	byKind specificity = iota
	byLabels
	byName
)

func (s specificity) String() string { return [...]string{"kind alone", "labels", "name"}[s] }

// selector is one of a policy's selectors, ready to match.
type selector struct {
	policy      *policy
	scope       api.Object // canonical, but an empty cluster, namespace or name means any
	labels      labels.Requirements
	specificity specificity
	slots       []slot // where the index has it
}

func scopeOf(p *storev1.Policy, s *tenurev1.Selector) api.Object {
	scope := api.Object{Group: s.GetGroup(), Kind: s.GetKind(), Namespace: cmp.Or(p.GetNamespace(), s.GetNamespace()), Name: s.GetName()}.Canonical()
	scope.Cluster = s.GetCluster()
	return scope
}

// mismatch says why an object, which must be of the selector's kind, does not match. It is empty if it does.
func (s *selector) mismatch(o api.Object, set labels.Set) string {
	for _, part := range [...]struct{ name, want, got string }{
		{"cluster", s.scope.Cluster, o.Cluster}, {"namespace", s.scope.Namespace, o.Namespace}, {"name", s.scope.Name, o.Name},
	} {
		if part.want == "" || part.want == part.got {
			continue
		}
		if looksLikePattern(part.want) {
			return selectsLiterally(part.name, part.want)
		}
		return fmt.Sprintf("it selects the %s %q", part.name, part.want)
	}
	for i := range s.labels {
		if !s.labels[i].Matches(set) {
			return fmt.Sprintf("it needs the labels to match %q", s.labels[i].String())
		}
	}
	return ""
}

// matches is mismatch without the words, for any canonical object.
func (s *selector) matches(o api.Object, set labels.Set) bool {
	if !inScope(s.scope, o) {
		return false
	}
	for i := range s.labels {
		if !s.labels[i].Matches(set) {
			return false
		}
	}
	return true
}

func inScope(scope, o api.Object) bool {
	return scope.Group == o.Group && scope.Kind == o.Kind && cmp.Or(scope.Cluster, o.Cluster) == o.Cluster &&
		cmp.Or(scope.Namespace, o.Namespace) == o.Namespace && cmp.Or(scope.Name, o.Name) == o.Name
}

// compareRank orders selectors by how strong a match they make, the best first.
func compareRank(a, b *selector) int {
	return cmp.Or(
		comparePolicies(a.policy.Policy, b.policy.Policy),
		cmp.Compare(b.specificity, a.specificity),
		cmp.Compare(a.policy.Name, b.policy.Name),
		cmp.Compare(a.policy.Namespace, b.policy.Namespace),
	)
}

// comparePolicies orders policies by scope and priority, the best first. Only these count for preemption.
func comparePolicies(a, b *storev1.Policy) int {
	return cmp.Or(oneIf(b.GetNamespace() != "")-oneIf(a.GetNamespace() != ""), cmp.Compare(b.GetPriority(), a.GetPriority()))
}

var operators = map[string]selection.Operator{
	"In": selection.In, "NotIn": selection.NotIn, "Exists": selection.Exists, "DoesNotExist": selection.DoesNotExist,
}

// ParseLabelSelector checks a label selector as Kubernetes does. An error blames a part of field.
func ParseLabelSelector(field string, s *tenurev1.LabelSelector) (requirements labels.Requirements, err error) {
	for _, key := range slices.Sorted(maps.Keys(s.GetMatchLabels())) {
		r, err := labels.NewRequirement(key, selection.Equals, []string{s.GetMatchLabels()[key]})
		if err != nil {
			return nil, api.Invalid(field+".matchLabels", "is not valid: %v", err)
		}
		requirements = append(requirements, *r)
	}
	for i, e := range s.GetMatchExpressions() {
		at := fmt.Sprintf("%s.matchExpressions[%d]", field, i)
		operator, known := operators[e.GetOperator()]
		if !known {
			return nil, api.Invalid(at+".operator", "is %q; use In, NotIn, Exists or DoesNotExist", e.GetOperator())
		}
		r, err := labels.NewRequirement(e.GetKey(), operator, slices.Clone(e.GetValues()))
		if err != nil {
			return nil, api.Invalid(at, "is not valid: %v", err)
		}
		requirements = append(requirements, *r)
	}
	return requirements, nil
}
