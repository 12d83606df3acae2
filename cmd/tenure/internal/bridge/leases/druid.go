package leases

import (
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// The labels that etcd-druid puts on a Lease.
const (
	etcdLabel       = "app.kubernetes.io/part-of" // the name of its Etcd resource
	componentLabel  = "app.kubernetes.io/component"
	memberComponent = "etcd-member-lease"
)

// isSnapshot reports whether a Lease is one of the two in which etcd-druid keeps the revision of the latest backup.
func isSnapshot(lease *coordinationv1.Lease) bool {
	named := strings.HasSuffix(lease.Name, "-full-snap") || strings.HasSuffix(lease.Name, "-delta-snap")
	return named && !strings.Contains(holderOf(lease), ":")
}

// podName names the pod behind a member's Lease. etcd-druid calls the pod ETCD-ORDINAL, and the
// Lease the same, or PREFIX-ETCD-ORDINAL if the Etcd resource has a memberNamePrefix.
func podName(lease *coordinationv1.Lease) string {
	ordinal := lease.Name[strings.LastIndex(lease.Name, "-")+1:]
	pod := lease.Labels[etcdLabel] + "-" + ordinal
	if lease.Labels[componentLabel] == memberComponent && strings.HasSuffix(lease.Name, "-"+pod) {
		return pod
	}
	return lease.Name
}
