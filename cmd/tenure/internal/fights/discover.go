package fights

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

const discoveryTimeout = 15 * time.Second

// ErrNoSuchResource is the error for a name in [Config.Resources] that cannot be watched.
var ErrNoSuchResource = errors.New("the cluster has no such resource to watch")

// usual are the built-in resources that people and operators write. Pods, ReplicaSets, Endpoints and Leases only follow those.
var usual = []string{
	"configmaps", "secrets", "services", "serviceaccounts", "namespaces", "persistentvolumeclaims", "resourcequotas", "limitranges",
	"deployments.apps", "statefulsets.apps", "daemonsets.apps", "jobs.batch", "cronjobs.batch",
	"horizontalpodautoscalers.autoscaling", "poddisruptionbudgets.policy", "ingresses.networking.k8s.io", "networkpolicies.networking.k8s.io",
	"roles.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io",
	"clusterroles.rbac.authorization.k8s.io", "clusterrolebindings.rbac.authorization.k8s.io",
	"mutatingwebhookconfigurations.admissionregistration.k8s.io", "validatingwebhookconfigurations.admissionregistration.k8s.io",
}

// resource has its group and its version filled in.
type resource metav1.APIResource

func (r resource) String() string {
	return schema.GroupResource{Group: r.Group, Resource: r.Name}.String()
}

// isCalled takes the names that kubectl does, such as "deploy" and "deployments.v1.apps".
func (r resource) isCalled(text string) bool {
	name, group, hasGroup := strings.Cut(strings.ToLower(text), ".")
	names := append([]string{r.Name, r.SingularName, strings.ToLower(r.Kind)}, r.ShortNames...)
	return name != "" && slices.Contains(names, name) && (!hasGroup || group == r.Group || group == r.Version+"."+r.Group)
}

// isCustom also counts the few kinds of the API server's extensions, such as CustomResourceDefinition.
func (r resource) isCustom() bool { return !scheme.Scheme.IsGroupRegistered(r.Group) }

// choose returns the resources to watch.
func (c Config) choose() (chosen []resource, err error) {
	served, err := c.discover()
	if err != nil {
		return nil, err
	}
	if len(c.Resources) == 0 {
		return slices.DeleteFunc(served, func(r resource) bool {
			return !r.isCustom() && !slices.Contains(usual, r.String()) || c.Namespace != "" && !r.Namespaced
		}), nil
	}
	for _, name := range c.Resources {
		i := slices.IndexFunc(served, func(r resource) bool { return r.isCalled(strings.TrimSpace(name)) })
		if i < 0 {
			return nil, fmt.Errorf("%q: %w; 'kubectl api-resources' lists them", name, ErrNoSuchResource)
		}
		if !slices.ContainsFunc(chosen, func(r resource) bool { return r.String() == served[i].String() }) {
			chosen = append(chosen, served[i])
		}
	}
	return chosen, nil
}

// discover returns the preferred version of each resource that can be listed and watched.
func (c Config) discover() (served []resource, err error) {
	config := rest.CopyConfig(c.Kube)
	config.Timeout = discoveryTimeout
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	lists, err := client.ServerPreferredResources()
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for group := range partial.Groups {
			c.Observer.Note(fmt.Sprintf("skipping the group %s, which does not answer", group))
		}
	} else if err != nil {
		return nil, fmt.Errorf("ask the cluster for its resources: %w", err)
	}
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion) // The client has parsed it before.
		for _, r := range list.APIResources {
			if slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "watch") {
				r.Group, r.Version = version.Group, version.Version
				served = append(served, resource(r))
			}
		}
	}
	return served, nil
}
