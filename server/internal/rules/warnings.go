package rules

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// KindInUse is a kind of which objects are owned or reported.
type KindInUse struct {
	Group, Kind string // canonical
	Spelling    string // of the kind, in one of its objects
	Reported    bool
}

// SelectorWarnings says why a selector probably matches nothing that its author means it to.
func SelectorWarnings(s *tenurev1.Selector, policyNamespace string, inUse []KindInUse) (warnings []string) {
	for _, part := range [...]struct{ name, text string }{
		{"cluster", s.GetCluster()}, {"group", s.GetGroup()}, {"kind", s.GetKind()},
		{"namespace", policyNamespace}, {"namespace", s.GetNamespace()}, {"name", s.GetName()},
	} {
		if looksLikePattern(part.text) {
			warnings = append(warnings, selectsLiterally(part.name, part.text))
		}
	}
	if warning := warningOfKind(s, inUse); warning != "" {
		warnings = append(warnings, warning)
	}
	return warnings
}

func warningOfKind(s *tenurev1.Selector, inUse []KindInUse) string {
	given := api.Object{Group: s.GetGroup(), Kind: s.GetKind()}
	want := given.Canonical()
	isWanted := func(k KindInUse) bool { return k.Group == want.Group && k.Kind == want.Kind }
	if slices.ContainsFunc(inUse, func(k KindInUse) bool { return isWanted(k) && k.Reported }) {
		return ""
	}
	unreported := "it selects " + DescribeKind(given) + ", of which no object is reported; did you mean "
	similar := slices.IndexFunc(inUse, func(k KindInUse) bool { return k.Reported && SimilarKinds(k.Kind, want.Kind) })
	// A similar kind that is merely claimed says little if the very kind is claimed too.
	if similar < 0 && !slices.ContainsFunc(inUse, isWanted) {
		similar = slices.IndexFunc(inUse, func(k KindInUse) bool { return SimilarKinds(k.Kind, want.Kind) })
	}
	if similar >= 0 {
		return unreported + DescribeKind(api.Object{Group: inUse[similar].Group, Kind: inUse[similar].Spelling}) + "?"
	}
	if meant := SplitKind(given); meant != given {
		return unreported + DescribeKind(meant) + "?"
	}
	if group := kubernetesKinds[want.Kind].group; group != "" && s.GetGroup() == "" {
		return unreported + DescribeKind(api.Object{Group: group, Kind: given.Kind}) + ", as in Kubernetes?"
	}
	return ""
}

// DescribeKind writes an object's kind and group apart, for a message.
func DescribeKind(o api.Object) string {
	if group := o.Canonical().Group; group != "" {
		return fmt.Sprintf("the kind %.60q in the group %.60q", o.Kind, group)
	}
	return fmt.Sprintf("the kind %.60q with no group", o.Kind)
}

// looksLikePattern reports whether text has the marks of a shell's pattern or a regular expression.
func looksLikePattern(text string) bool {
	return strings.ContainsAny(text, "*?[|") || strings.HasPrefix(text, "^") || strings.HasSuffix(text, "$")
}

func selectsLiterally(part, text string) string {
	advice := "leave the " + part + " out to select any"
	switch part {
	case "group", "kind":
		advice = "give a selector for each " + part
	case "name":
		advice += ", or use a labelSelector"
	}
	return fmt.Sprintf("it selects the %s %.60q letter for letter, since selectors have no patterns; %s", part, text, advice)
}

// mismatchOfKind says why a selector that may be meant for a canonical object is for another kind. It is empty for any other.
func mismatchOfKind(s *tenurev1.Selector, o, spelt api.Object) string {
	given := api.Object{Group: s.GetGroup(), Kind: s.GetKind()}
	want := given.Canonical()
	if want.Group == o.Group && want.Kind == o.Kind {
		return ""
	}
	if covered, _ := path.Match(want.Kind, o.Kind); covered && want.Kind != o.Kind { // A malformed pattern covers nothing.
		return selectsLiterally("kind", given.Kind)
	}
	if SimilarKinds(want.Kind, o.Kind) {
		return "it selects " + DescribeKind(given) + ", and this object has " + DescribeKind(spelt)
	}
	return ""
}
