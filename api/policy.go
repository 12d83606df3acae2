package api

import (
	"strings"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// LabelPrefix starts the labels that Tenure writes. A change to one is no user's change.
const LabelPrefix = "tenure.internal/"

// PolicyName names a policy. Its zero value names none.
type PolicyName struct {
	Namespace string // empty for a cluster-wide policy
	Name      string
}

// PolicyNameFromProto converts a name from its wire form, which may be nil.
func PolicyNameFromProto(n *tenurev1.PolicyName) PolicyName {
	return PolicyName{Namespace: n.GetNamespace(), Name: n.GetName()}
}

// Proto converts the name to its wire form, which is nil for the zero value.
func (n PolicyName) Proto() *tenurev1.PolicyName {
	if n == (PolicyName{}) {
		return nil
	}
	return &tenurev1.PolicyName{Namespace: n.Namespace, Name: n.Name}
}

// String writes the name for people, as "name" or "namespace/name".
// A slash or a percent sign within either is percent-encoded, so no two names are written alike.
func (n PolicyName) String() string {
	if n.Namespace == "" {
		return escapeSlash.Replace(n.Name)
	}
	return escapeSlash.Replace(n.Namespace) + "/" + escapeSlash.Replace(n.Name)
}

var escapeSlash = strings.NewReplacer("%", "%25", "/", "%2F")
