package kube

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/tenure-cp/tenure/agentclient/kube/internal/scope"
)

// Within a guard's reconcile, the fence first tries the version of an object that the reconcile has seen. That is as
// safe as a new read: the version was read before the token is checked, and it guards the write. But it may be out of
// date, so no refusal that rests on it is final. The fence then reads the object, as it does outside a reconcile.

// remembered returns the version of an object that the context's reconcile has seen. It has no body.
func remembered(ctx context.Context, name types.NamespacedName, isKind func(schema.GroupVersionKind) bool) (version, bool) {
	for _, seen := range scope.From(ctx).Versions(name) {
		if isKind(seen.GroupVersionKind()) {
			return version{PartialObjectMetadata: seen}, true
		}
	}
	return version{}, false
}

// changeRemembered tries a write with no read before it. It returns neither a response nor an error if that did not work.
func (w *write) changeRemembered() (*http.Response, error) {
	ctx := w.req.Context()
	v, known := remembered(ctx, types.NamespacedName{Namespace: w.route.namespace, Name: w.route.name}, func(kind schema.GroupVersionKind) bool {
		resource, err := w.fence.resourceOf(ctx, kind)
		return err == nil && kind.Group == w.route.Group && resource.Name == w.route.Resource
	})
	if !known || !w.payload.expects(v.UID, v.ResourceVersion) {
		return nil, nil
	}
	v, err := w.fence.stampVersion(ctx, w.claim, w.target(), v, w.purpose())
	if err != nil {
		return nil, nil
	}
	resp, err := w.sendGuarded(v)
	if err != nil {
		return nil, err
	}
	switch resp.StatusCode {
	case http.StatusNotFound, http.StatusConflict, http.StatusUnprocessableEntity: // the last is for a patch with another uid
		_, err := buffer(resp)
		return nil, err
	default:
		return resp, nil
	}
}

// sendGuarded sends the write under the guard of v, and remembers the version that it made.
func (w *write) sendGuarded(v version) (*http.Response, error) {
	resp, err := w.send(w.payload.guard(v))
	reconcile := scope.From(w.req.Context())
	if err != nil || reconcile == nil || resp.StatusCode != http.StatusOK || w.payload.dryRun || w.route.subresource == "scale" {
		return resp, err
	}
	body, err := buffer(resp)
	if err != nil {
		return nil, err
	}
	var written metav1.PartialObjectMetadata
	if kjson.Unmarshal(body, &written) == nil && written.UID == v.UID {
		reconcile.Remember(v.GroupVersionKind(), &written)
	}
	return resp, nil
}
