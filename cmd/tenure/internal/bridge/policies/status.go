package policies

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// status is a resource's status, as its definition describes it.
type status struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	StoredName         string             `json:"storedName"`
	Owned              int64              `json:"owned"`
	Pending            int64              `json:"pending"`
	Conditions         []metav1.Condition `json:"conditions"`
}

// refusalReasons has a condition's reason for each refusal that is about one policy, and not about the server.
var refusalReasons = map[api.Reason]string{
	api.ReasonInvalidArgument:  "Invalid",
	api.ReasonLimitExceeded:    "Invalid",
	api.ReasonSetMismatch:      "Conflict",
	api.ReasonPermissionDenied: "Forbidden",
}

// nextStatus describes a resource by the policy that is stored for it, if any, and by why its spec is not, if it is not.
func (r *resource) nextStatus(cluster string, stored *tenurev1.Policy, refusal error) status {
	counts := stored.GetStatus()
	next := status{
		ObservedGeneration: r.Generation, StoredName: r.storedName(cluster).String(),
		Owned: counts.GetOwned(), Pending: counts.GetPending(), Conditions: slices.Clone(r.Status.Conditions),
	}
	set := func(kind string, status metav1.ConditionStatus, reason, message string) {
		meta.SetStatusCondition(&next.Conditions, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: r.Generation})
	}
	switch {
	case refusal != nil && stored != nil:
		set("Ready", metav1.ConditionFalse, refusalReasons[api.ReasonOf(refusal)], fmt.Sprintf("%.2000s; the last spec that was applied stays in force", refusal))
	case refusal != nil:
		set("Ready", metav1.ConditionFalse, refusalReasons[api.ReasonOf(refusal)], fmt.Sprintf("%.2000s", refusal))
	case counts.GetObservedGeneration() != stored.GetGeneration():
		set("Ready", metav1.ConditionFalse, "Matching", "it is stored, and has yet to reach every object")
	default:
		set("Ready", metav1.ConditionTrue, "Applied", "it is stored, and has reached every object")
	}
	switch {
	case stored == nil:
		set("ConfigApplied", metav1.ConditionUnknown, "NotStored", "the policy is not stored")
	case next.Pending > 0:
		set("ConfigApplied", metav1.ConditionFalse, "Pending", "some objects wait for a user's change, or for 'tenure policy activate'")
	default:
		set("ConfigApplied", metav1.ConditionTrue, "NonePending", "every object that it owns has its config")
	}
	return next
}

// writeStatus writes a status, unless the resource has changed since it was listed. That starts another round.
func (s *Sync) writeStatus(ctx context.Context, r *resource, next status) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Status status `json:"status"`
	}
	patch.Metadata.ResourceVersion, patch.Status = r.ResourceVersion, next
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err = s.client().Namespace(r.Namespace).Patch(ctx, r.Name, types.MergePatchType, body, metav1.PatchOptions{}, "status")
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return &KubeError{"patch", s.Kind.String() + "/status", err}
	}
	return nil
}
