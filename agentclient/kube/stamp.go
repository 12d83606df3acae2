package kube

import (
	"context"
	"net/http"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/scope"
)

// maxAttempts bounds the reading again after conflicts, each of which is someone else's write.
const maxAttempts = 64

// Stamp marks obj with the agent and the token of the claim in ctx, which cuts off every former holder.
// Call it after a grant and before any work. obj is the claimed object or one of its children.
//
// If obj shows those marks, Stamp makes no request. Otherwise obj needs only its name and namespace,
// and is replaced by the stamped version. Marks that were dropped during the hold are put back.
// The error matches [ErrNotOurs] or [agentclient.ErrStaleToken], or is the API server's, such as NotFound.
func (f *Fence) Stamp(ctx context.Context, obj Object) error {
	claim, err := claimOf(ctx)
	if err != nil {
		return err
	}
	id, err := f.Identify(obj)
	if err != nil {
		return err
	}
	want := f.stampFor(ctx, claim, id, obj.GetLabels())
	if want.on(obj) && f.checkOwnerLabels(id, obj) == nil && claim.Err() == nil {
		f.noteMarked(ctx, claim, want, obj)
		return nil
	}
	target, err := f.locate(ctx, obj)
	if err != nil {
		return err
	}
	name := types.NamespacedName{Namespace: id.Namespace, Name: id.Name}
	if v, known := remembered(ctx, name, func(kind schema.GroupVersionKind) bool { return kind.Group == id.Group && kind.Kind == id.Kind }); known {
		if stamped, err := f.stampVersion(ctx, claim, target, v, toStamp); err == nil && stamped.body != nil {
			return stamped.into(obj)
		}
	}
	for attempt := 1; ; attempt++ {
		_, stamped, err := f.readAndStamp(ctx, claim, target, toStamp)
		switch {
		case err == nil:
			return stamped.into(obj)
		case apierrors.IsNotFound(err) && want.claimed:
			f.setMarkedUID(ctx, claim, "") // the caller knows now, so its next apply is meant to create
			return err
		case !apierrors.IsConflict(err) || attempt == maxAttempts:
			return err
		}
	}
}

// version is one state of an object in the cluster.
type version struct {
	metav1.PartialObjectMetadata
	body  []byte
	marks map[string]string // all that a write must leave on it
}

func (v version) into(obj Object) error {
	reflect.ValueOf(obj).Elem().SetZero() // decoding would merge maps
	return kjson.Unmarshal(v.body, obj)
}

// readAndStamp reads an object and calls stampVersion. It returns the resourceVersion that it read, too.
func (f *Fence) readAndStamp(ctx context.Context, claim *agentclient.Claim, target remote, why purpose) (read string, v version, err error) {
	if v, err = target.object(ctx, http.MethodGet, nil); err != nil {
		return "", v, err
	}
	read = v.ResourceVersion
	v, err = f.stampVersion(ctx, claim, target, v, why)
	return read, v, err
}

// stampVersion checks that the holder of claim may write over a version, and stamps it unless it has the
// marks already or this is a dry run. It returns the version that the next write must be guarded by.
//
// The order is what fences out a former holder. The token is checked after the read, and the stamp carries
// the resourceVersion of that read. If a later holder stamps in between, this stamp fails with a conflict,
// and the next attempt finds that its token is stale.
func (f *Fence) stampVersion(ctx context.Context, claim *agentclient.Claim, target remote, v version, why purpose) (version, error) {
	want, err := f.admit(ctx, claim, f.identity(v.GroupVersionKind().GroupKind(), v.Namespace, v.Name), &v, why)
	if err != nil {
		return v, err
	}
	if why != toDryRun {
		if !want.on(&v) {
			if v, err = target.object(ctx, http.MethodPatch, stampPatch(v, want)); err != nil {
				return v, err
			}
			scope.From(ctx).Remember(v.GroupVersionKind(), &v)
		}
		f.noteMarked(ctx, claim, want, &v)
	}
	v.marks = want.over(v.Labels)
	return v, nil
}

func stampPatch(v version, want stamp) []byte {
	labels := map[string]*string{}
	for label, value := range want.labels {
		labels[label] = nil
		if value != "" {
			labels[label] = &value
		}
	}
	return encode(fields{"metadata": encode(fields{
		"uid": encode(v.UID), "resourceVersion": encode(v.ResourceVersion), "labels": encode(labels),
	})})
}
