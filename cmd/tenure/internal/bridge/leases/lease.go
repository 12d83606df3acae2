package leases

import (
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func holderOf(lease *coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

// reportOf reads a Lease's holderIdentity.
func reportOf(lease *coordinationv1.Lease) (*tenurev1.Report, error) {
	holder := holderOf(lease)
	switch parts := strings.Split(holder, ":"); {
	case slices.Contains(parts, ""):
	case len(parts) == 2:
		return &tenurev1.Report{Id: parts[0], Role: parts[1]}, nil
	case len(parts) == 3:
		return &tenurev1.Report{Id: parts[0], ClusterId: parts[1], Role: parts[2]}, nil
	}
	return nil, fmt.Errorf("the Lease %s/%s is ignored: its holderIdentity %q should be id:role or id:clusterID:role", lease.Namespace, lease.Name, holder)
}

// renewal is a Lease's latest renewal, on two clocks.
type renewal struct {
	written time.Time // the holder's
	seen    time.Time // the bridge's
}

// next takes in a renewTime that was read at now, when the read before was at since. A renewal that came
// between the two happened between the two, whatever its holder's clock says. The first is taken at its word.
func (r renewal) next(written, since, now time.Time) renewal {
	switch {
	case !r.written.IsZero() && !written.After(r.written):
		return renewal{written, r.seen}
	case written.After(now):
		return renewal{written, now}
	case !r.written.IsZero() && written.Before(since):
		return renewal{written, since}
	}
	return renewal{written, written}
}

func containersReady(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.ContainersReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	containers := pod.Status.ContainerStatuses
	return len(containers) > 0 && !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return !c.Ready })
}
