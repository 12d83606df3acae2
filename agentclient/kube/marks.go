package kube

import (
	"cmp"
	"context"
	"maps"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/scope"
)

// The labels that mark an object. An aspect has its own agent and token, whose keys end in a dot and its name.
const (
	// AgentLabel names the agent that owns the object.
	AgentLabel = marks.Agent
	// TokenLabel is the token of the holder that last stamped it. It is empty if the bridge has named another agent since.
	TokenLabel = marks.Token
	// ParentLabel is on children alone. It is a hash of the identity of the object whose token they carry.
	ParentLabel = marks.Parent
)

// stamp is the marks that one holder wants on an object. The zero value leaves the object as it is.
type stamp struct {
	labels  map[string]string // an empty value means that the label should be absent
	claimed bool              // the object is the claimed one
}

// stampFor returns the stamp for a target that has these labels now.
func (f *Fence) stampFor(ctx context.Context, claim *agentclient.Claim, target agentclient.Object, have map[string]string) stamp {
	terms, agent, token := scope.TermsOf(ctx), f.config.Agent, strconv.FormatInt(claim.Token(), 10)
	adoptable := isAdoptable(ctx, target)
	s := stamp{labels: map[string]string{marks.Holder(agent): terms.Holder}, claimed: isClaimed(claim, target)}
	keys := marks.KeysOf("")
	if s.claimed {
		keys = marks.KeysOf(claim.Object().Aspect)
	}
	ours := have[keys.Agent] == agent
	if !ours && have[keys.Agent] != "" {
		s.labels[marks.Holder(have[keys.Agent])] = ""
	}

	if !s.claimed {
		s.labels[ParentLabel] = marks.ParentValue(claim.Object())
		if adoptable && terms.ShardKey != "" {
			s.labels[marks.ShardKey] = terms.ShardKey
		}
		if ours && (have[marks.ParentToken] != "" || adoptable && wasStamped(have, keys)) {
			s.labels[marks.ParentToken] = token // its other marks are those of its own holder
			return s
		}
		maps.Copy(s.labels, map[string]string{AgentLabel: agent, TokenLabel: token, marks.ParentToken: "", keys.Adopted: ""})
		return s
	}

	maps.Copy(s.labels, map[string]string{keys.Agent: agent, keys.Token: token, keys.Adopted: ""})
	if terms.Adopted {
		s.labels[keys.Adopted] = agent
	}
	switch {
	case claim.Object().Aspect != "":
	case (adoptable || have[marks.ParentToken] != "") && ours && have[ParentLabel] != "": // an adoption outlasts the option
		s.labels[marks.ParentToken] = cmp.Or(have[marks.ParentToken], have[TokenLabel], "0")
	default:
		maps.Copy(s.labels, map[string]string{ParentLabel: "", marks.ParentToken: "", marks.ShardKey: ""})
	}
	return s
}

// isClaimed reports whether a claim is on this object, or on an aspect of it.
func isClaimed(claim *agentclient.Claim, target agentclient.Object) bool {
	target.Aspect = claim.Object().Aspect
	return target.Canonical() == claim.Object().Canonical()
}

// wasStamped reports whether a holder has taken an object under a claim of its own. The agent label proves nothing,
// since the bridge puts it on whatever is claimed. It never adds the token label, and only empties a former owner's.
func wasStamped(have map[string]string, keys marks.Keys) bool {
	_, stamped := have[keys.Token]
	parents := keys.Token == TokenLabel && have[ParentLabel] != "" && have[marks.ParentToken] == ""
	return stamped && have[keys.Agent] != "" && !parents
}

func (s stamp) on(obj metav1.Object) bool {
	have := obj.GetLabels()
	for label, value := range s.labels {
		if have[label] != value {
			return false
		}
	}
	return true
}

// over returns all the marks that an object with these labels has once it is stamped, those of other holders too.
func (s stamp) over(have map[string]string) map[string]string {
	all := map[string]string{}
	for label, value := range have {
		if marks.Is(label) {
			all[label] = value
		}
	}
	for label, value := range s.labels {
		all[label] = value
		if value == "" {
			delete(all, label)
		}
	}
	return all
}

// Selector selects the objects that are marked for the agent, so that an informer receives no others.
// An object that loses its marks leaves the informer as if deleted, and [Fence.Stamp] brings it back.
func (f *Fence) Selector() labels.Selector {
	return labels.SelectorFromValidatedSet(labels.Set{marks.KeysOf(f.config.Aspect).Agent: f.config.Agent})
}

// Owns reports whether obj's labels give it to the agent, or it has no marks and is to be adopted. It
// filters the events of an informer that must see more than [Fence.Selector] lets through.
func (f *Fence) Owns(obj metav1.Object) bool {
	if label, owner := f.labelledOwner(obj); label != "" {
		return owner == f.config.Agent
	}
	if agent := obj.GetLabels()[marks.KeysOf(f.config.Aspect).Agent]; agent != "" {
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
