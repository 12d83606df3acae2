package policies

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"

	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/manifest"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Kind is one of the two custom resources.
type Kind schema.GroupVersionResource

// The kinds: Policy and ClusterPolicy.
var (
	Namespaced  = Kind{Group: "tenure.internal", Version: "v1", Resource: "policies"}
	ClusterWide = Kind{Group: "tenure.internal", Version: "v1", Resource: "clusterpolicies"}
)

// String is also the name of the kind's definition.
func (k Kind) String() string { return k.Resource + "." + k.Group }

// covers reports whether a stored policy could come from a resource of this kind.
func (k Kind) covers(p *tenurev1.Policy) bool { return (p.GetNamespace() != "") == (k == Namespaced) }

// resource is a Policy or a ClusterPolicy.
type resource struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec   map[string]json.RawMessage `json:"spec"` // a policy's fields, as in a file
	Status status                     `json:"status"`
}

func setOf(cluster string) string { return "cluster:" + cluster }

// storedName starts with the cluster. So one folder works on many clusters, and policies that tie still go by their own names.
// A resource's name has no colon, so no two resources share a stored name.
func (r *resource) storedName(cluster string) api.PolicyName {
	return api.PolicyName{Namespace: r.Namespace, Name: cluster + ":" + r.Name}
}

// policy returns what the resource asks for, confined to its cluster.
func (r *resource) policy(cluster string) (*tenurev1.Policy, error) {
	document := map[string]json.RawMessage{}
	maps.Copy(document, r.Spec)
	document["kind"] = json.RawMessage(`"` + manifest.KindPolicy + `"`)
	text, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	read, err := manifest.Read([]string{"-"}, bytes.NewReader(text))
	if err != nil {
		return nil, api.Invalid("spec", "cannot be read: %v", err)
	}
	p, name := read.Policies[0].Resource, r.storedName(cluster)
	p.Namespace, p.Name, p.Set, p.Etag = name.Namespace, name.Name, new(setOf(cluster)), ""
	p.Preemption, p.Activation = cmp.Or(p.Preemption, tenurev1.Policy_NEVER), cmp.Or(p.Activation, tenurev1.Policy_IMMEDIATE)
	for _, selector := range p.GetSelectors() {
		if selector.Cluster != "" && selector.Cluster != cluster {
			return nil, api.Invalid("spec.selectors", "names the cluster %q, and a resource governs only its own; leave the cluster out", selector.Cluster)
		}
		selector.Cluster = cluster
	}
	return p, nil
}

// isStored reports whether applying a policy would leave the stored one, which may be nil, as it is.
func isStored(wanted, stored *tenurev1.Policy) bool {
	return stored != nil && proto.Equal(wanted, manifest.Settings(manifest.KindPolicy, stored))
}

func nameOf(p *tenurev1.Policy) api.PolicyName {
	return api.PolicyName{Namespace: p.GetNamespace(), Name: p.GetName()}
}
