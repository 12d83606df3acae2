package kube

import (
	"context"
	"net/http"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/tenure-cp/tenure/agentclient"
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
	want := f.marksFor(claim, id)
	if want.on(obj) && f.Owns(obj) && claim.Context().Err() == nil {
		f.noteMarked(claim, want, obj)
		return nil
	}
	target, err := f.locate(ctx, obj)
	if err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		_, stamped, err := f.readAndStamp(ctx, claim, target, false)
		switch {
		case err == nil:
			reflect.ValueOf(obj).Elem().SetZero() // decoding would merge maps
			return kjson.Unmarshal(stamped.body, obj)
		case apierrors.IsNotFound(err) && !want.forChild():
			f.marked.Delete(claim) // the caller knows now, so its next apply is meant to create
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
	marks marks // what admit asked for
}

// readAndStamp reads an object, checks that the holder of claim may write to it, and stamps it unless
// it has the marks already or this is a dry run. It returns the resourceVersion that it read, and the
// version that the next write must be guarded by.
//
// The order is what fences out a former holder. The token is checked after the read, and the stamp carries
// the resourceVersion of that read. If a later holder stamps in between, this stamp fails with a conflict,
// and the next attempt finds that its token is stale.
func (f *Fence) readAndStamp(ctx context.Context, claim *agentclient.Claim, target remote, dryRun bool) (read string, v version, err error) {
	if v, err = target.object(ctx, http.MethodGet, nil); err != nil {
		return "", v, err
	}
	read = v.ResourceVersion
	want, err := f.admit(ctx, claim, f.identity(v.GroupVersionKind().GroupKind(), v.Namespace, v.Name), &v)
	if err != nil {
		return read, v, err
	}
	if !dryRun {
		if !want.on(&v) {
			if v, err = target.object(ctx, http.MethodPatch, stampPatch(v, want)); err != nil {
				return read, v, err
			}
		}
		f.noteMarked(claim, want, &v)
	}
	v.marks = want
	return read, v, nil
}

func stampPatch(v version, want marks) []byte {
	labels := map[string]*string{ParentLabel: nil}
	for label, value := range want {
		labels[label] = &value
	}
	return encode(fields{"metadata": encode(fields{
		"uid": encode(v.UID), "resourceVersion": encode(v.ResourceVersion), "labels": encode(labels),
	})})
}
