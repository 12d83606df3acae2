package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tenure-cp/tenure/api"
)

// kubernetesKinds are the built-in kinds that kubectl has a short name for, or that it finds without their group.
// Job and Role are missing, since many things outside Kubernetes go by those names.
var kubernetesKinds = map[string]struct{ short, group string }{
	"configmap":                {"cm", ""},
	"endpoints":                {"ep", ""},
	"limitrange":               {"limits", ""},
	"namespace":                {"ns", ""},
	"node":                     {"no", ""},
	"persistentvolume":         {"pv", ""},
	"persistentvolumeclaim":    {"pvc", ""},
	"pod":                      {"po", ""},
	"replicationcontroller":    {"rc", ""},
	"resourcequota":            {"quota", ""},
	"service":                  {"svc", ""},
	"serviceaccount":           {"sa", ""},
	"daemonset":                {"ds", "apps"},
	"deployment":               {"deploy", "apps"},
	"replicaset":               {"rs", "apps"},
	"statefulset":              {"sts", "apps"},
	"cronjob":                  {"cj", "batch"},
	"horizontalpodautoscaler":  {"hpa", "autoscaling"},
	"poddisruptionbudget":      {"pdb", "policy"},
	"customresourcedefinition": {"crd", "apiextensions.k8s.io"},
	"endpointslice":            {"", "discovery.k8s.io"},
	"ingress":                  {"ing", "networking.k8s.io"},
	"networkpolicy":            {"netpol", "networking.k8s.io"},
	"clusterrole":              {"", "rbac.authorization.k8s.io"},
	"clusterrolebinding":       {"", "rbac.authorization.k8s.io"},
	"rolebinding":              {"", "rbac.authorization.k8s.io"},
	"priorityclass":            {"pc", "scheduling.k8s.io"},
	"storageclass":             {"sc", "storage.k8s.io"},
}

// SplitKind gives an object the kind and the group that were probably meant by a kind
// such as "Deployment.apps" or "apps/v1/Deployment". Any other kind stays as it is.
func SplitKind(o api.Object) api.Object {
	if !strings.ContainsAny(o.Kind, "./") {
		return o
	}
	var group string
	kind := o.Kind
	if last := strings.LastIndexByte(kind, '/'); last >= 0 {
		group, _, _ = strings.Cut(kind, "/")
		kind = kind[last+1:]
	} else {
		kind, group, _ = strings.Cut(kind, ".")
	}
	if api.ValidateGroup("group", group) != nil { // as in "v1/Service"
		group = ""
	}
	if kind != "" {
		o.Kind, o.Group = kind, cmp.Or(o.Group, group)
	}
	return o
}

// SimilarKinds reports whether someone who writes one canonical kind may mean the other, whatever their groups.
func SimilarKinds(a, b string) bool {
	a, b = bareKind(a), bareKind(b)
	return a == b || standsFor(a, b) || standsFor(b, a) || oneTypoApart(a, b)
}

func bareKind(kind string) string {
	return SplitKind(api.Object{Kind: kind}).Kind
}

// standsFor reports whether a word is the plural or the short name of a kind.
func standsFor(word, kind string) bool {
	ending, isLonger := strings.CutPrefix(word, kind)
	if isLonger && (ending == "s" || ending == "es") {
		return true
	}
	stem, endsInY := strings.CutSuffix(kind, "y")
	return endsInY && word == stem+"ies" || word == kubernetesKinds[kind].short
}

// oneTypoApart reports whether two words differ by one letter that is wrong, missing or swapped with the next.
// Short words that differ so little are mostly different words.
func oneTypoApart(a, b string) bool {
	const shortestWord = 6
	if len(a) < len(b) {
		a, b = b, a
	}
	if len(a) < shortestWord {
		return false
	}
	for b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if len(a) != len(b) {
		return a[1:] == b
	}
	return len(a) < 2 || a[1:] == b[1:] || a[0] == b[1] && a[1] == b[0] && a[2:] == b[2:]
}

// Interpretations returns an object as it is given, and the objects that messages write the same way.
// A message has the namespace and the cluster around the name, as in "prod/web@west".
func Interpretations(o api.Object) []api.Object {
	objects := []api.Object{o}
	if at := strings.LastIndexByte(o.Name, '@'); at > 0 {
		inCluster := o
		inCluster.Name, inCluster.Cluster = o.Name[:at], o.Name[at+1:]
		objects = append(objects, inCluster)
	}
	for _, meant := range slices.Clone(objects) {
		if namespace, name, ok := strings.Cut(meant.Name, "/"); ok {
			meant.Namespace, meant.Name = namespace, name
			objects = append(objects, meant)
		}
	}
	return objects
}
