package policysteps

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"google.golang.org/protobuf/proto"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// bestFirst orders policies as the server does for an object that has no owner.
func bestFirst(a, b *tenurev1.Policy) int {
	return cmp.Or(
		cmp.Compare(b.GetNamespace(), a.GetNamespace()), // puts the cluster-wide ones last; two namespaces share no object
		cmp.Compare(b.GetPriority(), a.GetPriority()),
		cmp.Compare(specificity(b), specificity(a)),
		cmp.Compare(a.GetName(), b.GetName()),
	)
}

// specificity ranks a policy by its broadest selector, which is the one that could take the most from others.
func specificity(policy *tenurev1.Policy) int {
	rank := byName
	for _, selector := range policy.GetSelectors() {
		rank = min(rank, selectorSpecificity(selector))
	}
	return rank
}

const byKind, byLabels, byName = 0, 1, 2

func selectorSpecificity(selector *tenurev1.Selector) int {
	switch {
	case selector.GetName() != "":
		return byName
	case proto.Size(selector.GetLabelSelector()) > 0:
		return byLabels
	default:
		return byKind
	}
}

// OutOfOrder finds a policy that comes a step too late for one of its kinds. No order avoids
// that for all policies that have both broad and narrow selectors. It returns "" if there is none.
func OutOfOrder(steps []Step) (warning string) {
	type rivals struct {
		namespace, group, kind string
		priority               int32
	}
	type broadest struct {
		policy      string
		specificity int
	}
	earlier := map[rivals]broadest{}
	for _, step := range steps {
		before := maps.Clone(earlier)
		for _, p := range step.request.GetPolicies() {
			for _, selector := range p.GetSelectors() {
				key := rivals{p.GetNamespace(), strings.ToLower(selector.GetGroup()), strings.ToLower(selector.GetKind()), p.GetPriority()}
				rank := selectorSpecificity(selector)
				if first, found := before[key]; found && first.specificity < rank {
					return fmt.Sprintf("policy %q comes in an earlier step than %q, and may keep objects of the kind %q that the second matches better; "+
						"give the second a higher priority, or apply it first", first.policy, p.GetName(), selector.GetKind())
				}
				if first, found := earlier[key]; !found || rank < first.specificity {
					earlier[key] = broadest{p.GetName(), rank}
				}
			}
		}
	}
	return ""
}
