package kube

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
)

// The labels that mark an object.
const (
	// AgentLabel names the agent that owns the object.
	AgentLabel = api.LabelPrefix + "agent"
	// TokenLabel is the token of the holder that last stamped it. It is empty if the bridge has named another agent since.
	TokenLabel = api.LabelPrefix + "token"
	// ParentLabel is on children alone. It is a hash of the identity of the object whose token they carry.
	ParentLabel = api.LabelPrefix + "parent"
)

var markLabels = [...]string{AgentLabel, TokenLabel, ParentLabel}

// marks has the value of each of markLabels that an object should carry. The others should be absent.
type marks map[string]string

func (f *Fence) marksFor(claim *agentclient.Claim, target agentclient.Object) marks {
	m := marks{AgentLabel: f.config.Agent, TokenLabel: strconv.FormatInt(claim.Token(), 10)}
	if parent := claim.Object().Canonical(); parent != target.Canonical() {
		// Tokens do not tell parents apart: grants that commit together share one.
		sum := sha256.Sum256(fmt.Appendf(nil, "%q%s", []string{parent.Cluster, parent.Group, parent.Kind, parent.Namespace, parent.Name}, parent.Aspect))
		m[ParentLabel] = hex.EncodeToString(sum[:16])
	}
	return m
}

func (m marks) forChild() bool { return m[ParentLabel] != "" }

func (m marks) on(obj metav1.Object) bool {
	have := obj.GetLabels()
	for _, label := range markLabels {
		if have[label] != m[label] {
			return false
		}
	}
	return true
}

// Selector selects the objects that are marked for the agent, so that an informer receives no others.
// An object that loses its marks leaves the informer as if deleted, and [Fence.Stamp] brings it back.
func (f *Fence) Selector() labels.Selector {
	return labels.SelectorFromValidatedSet(labels.Set{AgentLabel: f.config.Agent})
}

// Owns reports whether obj's labels give it to the agent, or it has no marks and is to be adopted. It
// filters the events of an informer that must see more than [Fence.Selector] lets through.
func (f *Fence) Owns(obj metav1.Object) bool {
	if label, owner := f.labelledOwner(obj); label != "" {
		return owner == f.config.Agent
	}
	if agent := obj.GetLabels()[AgentLabel]; agent != "" {
		return agent == f.config.Agent
	}
	return f.adopts(obj)
}

func (f *Fence) adopts(obj metav1.Object) bool { return f.config.Adopt != nil && f.config.Adopt(obj) }

// labelledOwner returns the owner that another tool's label names. If they disagree, a rival comes first.
func (f *Fence) labelledOwner(obj metav1.Object) (label, owner string) {
	have := obj.GetLabels()
	for _, key := range f.config.OwnerLabels {
		if have[key] != "" && (owner == "" || owner == f.config.Agent) {
			label, owner = key, have[key]
		}
	}
	return label, owner
}
