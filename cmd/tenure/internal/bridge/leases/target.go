package leases

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenure-cp/tenure/api"
)

// Target names an agent, and the Leases that are its members.
type Target struct {
	Agent     string
	Namespace string // empty means every namespace
	Selector  string // a label selector
}

// Parse reads AGENT[@NAMESPACE]:SELECTOR.
func Parse(flag string) (Target, error) {
	const form = `write AGENT@NAMESPACE:SELECTOR, as in "etcd-main@prod:app.kubernetes.io/part-of=etcd-main"`
	head, text, _ := strings.Cut(flag, ":")
	selector, err := labels.Parse(text)
	if err != nil {
		return Target{}, fmt.Errorf("%q is not a label selector (%w); %s", text, err, form)
	}
	if selector.Empty() { // It would match every node's Lease.
		return Target{}, fmt.Errorf("%q has no label selector; %s", flag, form)
	}
	agent, namespace, limited := strings.Cut(head, "@")
	if limited && len(validation.IsDNS1123Label(namespace)) > 0 {
		return Target{}, fmt.Errorf("%q is not a namespace; %s", namespace, form)
	}
	if err := api.ValidateAgentName("agent", agent); err != nil {
		return Target{}, err
	}
	return Target{Agent: agent, Namespace: namespace, Selector: selector.String()}, nil
}

// String returns the target as [Parse] reads it.
func (t Target) String() string { return t.Agent + t.scope() + ":" + t.Selector }

// scope is "@NAMESPACE", or empty.
func (t Target) scope() string {
	if t.Namespace == "" {
		return ""
	}
	return "@" + t.Namespace
}
