package bridge

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// conflictPoll matches the pace at which servers flush their counts. Conflicts have no watch.
const conflictPoll = 3 * time.Second

// conflictRefresh is the least time between two writes of one conflict's Event.
const conflictRefresh = 30 * time.Second

// announceOwner reports whether the Event was written.
func (s *resourceSync) announceOwner(ctx context.Context, name types.NamespacedName, e entry, claim *tenurev1.Claim) bool {
	message := fmt.Sprintf("Now owned by agent %q, in place of %q", claim.GetAgent(), e.announced)
	if e.announced == "" {
		message = fmt.Sprintf("Now owned by agent %q", claim.GetAgent())
	} else if claim.GetAgent() == "" {
		message = fmt.Sprintf("No longer owned by agent %q", e.announced)
	}
	event := corev1.Event{
		Type: corev1.EventTypeNormal, Reason: "OwnerChanged", Message: fmt.Sprintf("%s (%s)", message, claim.GetReason()),
		Count: 1, LastTimestamp: metav1.Now(),
	}
	if !s.writeEvent(ctx, name, e.uid, claim.GetEtag(), event) {
		return false
	}
	s.update(name, e.uid, func(e *entry) { e.announced = claim.GetAgent() })
	return true
}

// conflictKey identifies a conflict.
type conflictKey struct {
	object                 api.Object
	owner, refused, reason string
}

type announcement struct {
	count int64
	at    time.Time
}

// announceConflicts keeps one Event for each conflict over a served object, until ctx ends.
func (b *Bridge) announceConflicts(ctx context.Context) {
	announced := map[conflictKey]announcement{}
	for sleep(ctx, conflictPoll) {
		current, err := b.announceNewConflicts(ctx, announced)
		if ctx.Err() != nil {
			return
		}
		b.health.noteResult("conflicts", err)
		if err == nil {
			announced = current
		}
	}
}

func (b *Bridge) announceNewConflicts(ctx context.Context, before map[conflictKey]announcement) (map[conflictKey]announcement, error) {
	current := map[conflictKey]announcement{}
	for conflict, err := range b.config.Tenure.ListConflicts(ctx, agentclient.ConflictFilter{}) {
		if err != nil {
			return nil, fmt.Errorf("list Tenure's conflicts: %w", err)
		}
		key := conflictKey{api.ObjectFromProto(conflict.GetObject()).Canonical(), conflict.GetOwner(), conflict.GetRefusedAgent(), conflict.GetReason()}
		last := before[key]
		if conflict.GetCount() != last.count && time.Since(last.at) > conflictRefresh && b.announceConflict(ctx, key, conflict) {
			last = announcement{conflict.GetCount(), time.Now()}
		}
		current[key] = last
	}
	return current, nil
}

func (b *Bridge) announceConflict(ctx context.Context, key conflictKey, conflict *tenurev1.Conflict) bool {
	name := nameOf(conflict.GetObject())
	for _, resource := range b.config.Resources {
		s := b.served[resource].Load()
		if s == nil || s.object(name).Canonical() != key.object {
			continue
		}
		e, _, exists := s.lookUp(name)
		return exists && s.writeEvent(ctx, name, e.uid, "", corev1.Event{
			Type: corev1.EventTypeWarning, Reason: "OwnershipConflict",
			Message: fmt.Sprintf("Agent %q was refused this object, which agent %q owned (%s)", key.refused, key.owner, key.reason),
			Count:   int32(min(conflict.GetCount(), 1<<30)), LastTimestamp: metav1.NewTime(conflict.GetLastTime().AsTime()),
		})
	}
	return false
}

// writeEvent writes an Event, and reports whether it needs no further try. The same message on the same occasion
// updates the Event that is there, so neither a retry nor the next replica repeats it.
func (s *resourceSync) writeEvent(ctx context.Context, name types.NamespacedName, uid types.UID, occasion string, event corev1.Event) bool {
	if s.resource.Resource == "events" {
		return true // each would be the subject of the next
	}
	event.Name, event.Namespace = "tenure."+digest(string(uid), occasion, event.Message), name.Namespace
	if event.Namespace == "" {
		event.Namespace = metav1.NamespaceDefault
	}
	event.InvolvedObject = corev1.ObjectReference{
		APIVersion: s.kind.GroupVersion().String(), Kind: s.kind.Kind, Namespace: name.Namespace, Name: name.Name, UID: uid,
	}
	event.Source.Component, event.FirstTimestamp = component, event.LastTimestamp
	err := s.createOrPatchEvent(ctx, &event)
	if ctx.Err() == nil {
		s.health.noteResult("events/write", err)
	}
	return err == nil
}

func (b *Bridge) createOrPatchEvent(ctx context.Context, event *corev1.Event) error {
	events := b.events.Events(event.Namespace)
	_, err := events.Create(ctx, event, metav1.CreateOptions{})
	switch {
	case err == nil, apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil // a namespace that is going takes no more
	case !apierrors.IsAlreadyExists(err):
		return kubeError("create", "events", err)
	}
	patch, err := json.Marshal(struct {
		Count         int32       `json:"count"`
		LastTimestamp metav1.Time `json:"lastTimestamp"`
	}{event.Count, event.LastTimestamp})
	if err != nil {
		return err
	}
	if _, err := events.Patch(ctx, event.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return kubeError("patch", "events", err)
	}
	return nil
}
