package kopf

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/bridge/external"
)

// peering is the target's object in one API group.
type peering struct {
	resource schema.GroupResource
	name     string
	client   dynamic.ResourceInterface

	entries entries // as last read, so that through an outage each peer lives out its lifetime
	state   state
}

type state int

const (
	unreadable state = iota
	absent           // the object, or its whole group
	present
)

func (p *peering) read(ctx context.Context, problems *external.Problems) {
	object, err := p.client.Get(ctx, p.name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		p.state, p.entries = absent, nil
	case err != nil:
		p.state = unreadable
		problems.Add(external.KubeError("get", p.resource, err))
	default:
		p.load(object, problems)
	}
}

func (p *peering) load(object *unstructured.Unstructured, problems *external.Problems) {
	p.state, p.entries = present, entries{}
	status, _ := object.Object["status"].(map[string]any)
	for identity, value := range status {
		raw, _ := json.Marshal(value) // It came from JSON.
		e, err := parseEntry(raw, time.Now())
		if err != nil {
			problems.Add(fmt.Errorf("entry %q of %s %q is ignored: %w", identity, p.resource, p.name, err))
			continue
		}
		p.entries[identity] = e
	}
}

// write merges entries into the status, so that it never conflicts with a peer's own write.
func (p *peering) write(ctx context.Context, status map[string]*entry, problems *external.Problems) {
	if len(status) == 0 {
		return
	}
	patch, _ := json.Marshal(map[string]map[string]*entry{"status": status}) // No entry fails to encode.
	resource := p.resource
	object, err := p.client.Patch(ctx, p.name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err == nil && !shows(object, status) {
		// Kopf's own CRDs have no status subresource. One that does drops the patch without a word.
		resource.Resource += "/status"
		object, err = p.client.Patch(ctx, p.name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	if err != nil {
		problems.Add(external.KubeError("patch", resource, err))
		return
	}
	p.load(object, problems)
}

func shows(object *unstructured.Unstructured, status map[string]*entry) bool {
	for identity, e := range status {
		seen, found, _ := unstructured.NestedString(object.Object, "status", identity, "lastseen")
		stored, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", identity, "priority")
		priority := whole(json.Number(fmt.Sprint(stored)))
		if found != (e != nil) || found && (priority.Cmp(e.priority) != 0 || seen != e.lastSeen.UTC().Format(lastSeenLayout)) {
			return false
		}
	}
	return true
}
