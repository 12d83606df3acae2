// Package marks names the labels that Tenure puts on Kubernetes objects, and makes their values.
package marks

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenure-cp/tenure/api"
)

// The labels whose keys never vary.
const (
	Agent  = api.LabelPrefix + "agent"
	Token  = api.LabelPrefix + "token"
	Parent = api.LabelPrefix + "parent"
	// ParentToken is on a child that has a claim of its own, whose token takes the place of the parent's in Token.
	ParentToken = api.LabelPrefix + "parent-token"
	// ShardKey is on a child that a guard is to adopt. It is the shard key of the parent's claim.
	ShardKey = api.LabelPrefix + "shard-key"
)

// FieldManager is the name under which a stamp, or any other patch of marks alone, is sent.
const FieldManager = "tenure"

const (
	adopted = api.LabelPrefix + "adopted"
	touched = api.LabelPrefix + "touched"
	holder  = api.LabelPrefix + "holder"
)

// Keys are the marks of which the plain object and each aspect have their own.
type Keys struct {
	Agent, Token string
	Adopted      string // names the agent, if it has the object because Adopt said so
	Touched      string // an annotation, whose change has the holder reconcile the object
}

// KeysOf returns the keys of an aspect, or for "", those of the plain object.
func KeysOf(aspect string) Keys {
	return Keys{Agent: key(Agent, aspect), Token: key(Token, aspect), Adopted: key(adopted, aspect), Touched: key(touched, aspect)}
}

// Holder returns the key of the label that says which member of an agent caches an object.
func Holder(agent string) string { return key(holder, agent) }

func key(base, suffix string) string {
	if suffix == "" {
		return base
	}
	if whole := base + "." + suffix; len(whole)-len(api.LabelPrefix) <= validation.LabelValueMaxLength {
		return whole
	}
	return base + "." + hash(suffix)
}

// Value returns text if it can be a label's value, and otherwise its hash.
func Value(text string) string {
	if len(validation.IsValidLabelValue(text)) == 0 {
		return text
	}
	return hash(text)
}

// ParentValue returns the value of Parent on an object's children.
// Tokens would not tell parents apart, since grants that commit together share one.
func ParentValue(parent api.Object) string {
	parent = parent.Canonical()
	return hash(fmt.Sprintf("%q%s", []string{parent.Cluster, parent.Group, parent.Kind, parent.Namespace, parent.Name}, parent.Aspect))
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// Is reports whether a key is that of a mark, of any agent or aspect.
func Is(key string) bool {
	return Varies(key) || slices.Contains([]string{Agent, Parent, ShardKey, adopted}, baseOf(key))
}

// Varies reports whether a key is that of a mark whose value changes while an object stays with its agent.
func Varies(key string) bool {
	return slices.Contains([]string{Token, ParentToken, holder, touched}, baseOf(key))
}

// baseOf cuts the aspect or the agent from a key.
func baseOf(key string) string {
	name, ours := strings.CutPrefix(key, api.LabelPrefix)
	if !ours {
		return ""
	}
	name, _, _ = strings.Cut(name, ".")
	return key[:len(api.LabelPrefix)+len(name)]
}
