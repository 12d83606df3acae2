package bridge

import (
	"context"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const listPage = 500

// fullSync makes Tenure's objects those of the cluster, and returns the version to watch from.
//
// It sends no versions. A fresh list is the truth, whatever was stored before, and the stored
// versions may be those of a cluster that has since been rebuilt or restored.
func (s *resourceSync) fullSync(ctx context.Context) (version string, err error) {
	// Tenure is read first, so that an object that is created meanwhile is not taken for a deleted one.
	// Those forgotten already are forgotten again, since they too keep a version.
	missing := sets.New[types.NamespacedName]()
	for _, state := range []tenurev1.Claim_State{tenurev1.Claim_STATE_UNSPECIFIED, tenurev1.Claim_FREE} {
		for claim, err := range s.config.Tenure.ListClaims(ctx, s.filter(state)) {
			if err != nil {
				return "", fmt.Errorf("list Tenure's claims on %s: %w", s.resource, err)
			}
			missing.Insert(nameOf(claim.GetObject()))
		}
	}
	changes, version, err := s.list(ctx)
	if err != nil {
		return "", err
	}
	for _, c := range changes {
		missing.Delete(c.name)
	}
	for name := range missing {
		changes = append(changes, change{name: name, gone: true, facts: agentclient.Facts{Object: s.object(name)}})
	}
	return version, s.send(ctx, changes)
}

// list returns every object as of one version, or none.
func (s *resourceSync) list(ctx context.Context) (changes []change, version string, err error) {
	for options := (metav1.ListOptions{Limit: listPage}); ; {
		bounded, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := s.client.List(bounded, options)
		cancel()
		if err != nil {
			return nil, "", kubeError("list", s.resource.String(), err)
		}
		for i := range page.Items {
			c, err := s.changeOf(&page.Items[i])
			if err != nil {
				return nil, "", err
			}
			changes = append(changes, c)
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return changes, page.GetResourceVersion(), nil
		}
	}
}

// readChanges returns nil when the watch ends without a fault.
func (s *resourceSync) readChanges(ctx context.Context, watcher watch.Interface, changes chan<- change) error {
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			if err := apierrors.FromObject(event.Object); ctx.Err() == nil && !apierrors.IsResourceExpired(err) {
				return kubeError("watch", s.resource.String(), err)
			}
			return nil
		}
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Bookmark {
			continue
		}
		c, err := s.changeOf(object)
		if err != nil {
			return err
		}
		c.gone = event.Type == watch.Deleted
		// An aggregated API's versions need not be numbers. Those are sent as none.
		if version, err := strconv.ParseInt(object.GetResourceVersion(), 10, 64); err == nil {
			c.facts.Version = max(version, 0)
		}
		select {
		case changes <- c:
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// sendChanges sends whatever has piled up as one batch, and one object's changes in order.
func (s *resourceSync) sendChanges(ctx context.Context, changes <-chan change) error {
	var batch []change
	names := sets.New[types.NamespacedName]()
	flush := func() error {
		err := s.send(ctx, batch)
		batch = nil
		names.Clear()
		return err
	}
	for c := range changes {
		if names.Has(c.name) {
			if err := flush(); err != nil {
				return err
			}
		}
		batch = append(batch, c)
		names.Insert(c.name)
		if len(changes) == 0 || len(batch) == api.MaxBatchItems {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// send tells Tenure what is new in changes, which are of different objects.
func (s *resourceSync) send(ctx context.Context, changes []change) error {
	var reports []agentclient.Facts
	var gone []agentclient.Gone
	for _, c := range changes {
		if c.gone {
			gone = append(gone, agentclient.Gone{Object: c.facts.Object, UID: c.facts.UID, Version: c.facts.Version})
		} else if before, _, _ := s.lookUp(c.name); before.fingerprint != c.entry.fingerprint { // it covers the uid and the labels
			reports = append(reports, c.facts)
		}
	}
	skip := func(object agentclient.Object, err error) {
		s.config.Logger.WarnContext(ctx, "Tenure refuses this object; leaving it out", "object", object.String(), "error", err)
	}
	// Forgetting comes first, since it makes room in a store that is full.
	if err := sendAcceptable(ctx, gone, s.config.Tenure.ForgetObjects, func(g agentclient.Gone, err error) { skip(g.Object, err) }); err != nil {
		return fmt.Errorf("forget %s: %w", s.resource, err)
	}
	if err := sendAcceptable(ctx, reports, s.config.Tenure.ReportObjects, func(f agentclient.Facts, err error) { skip(f.Object, err) }); err != nil {
		return fmt.Errorf("report %s: %w", s.resource, err)
	}
	s.metrics.sent.WithLabelValues(s.resource.String(), "report").Add(float64(len(reports)))
	s.metrics.sent.WithLabelValues(s.resource.String(), "forget").Add(float64(len(gone)))
	s.remember(changes)
	return nil
}

// sendAcceptable halves a batch that is refused for what it holds, so that one object
// with, say, too many labels keeps no other from being sent.
func sendAcceptable[Item any](ctx context.Context, items []Item, send func(context.Context, []Item) error, skip func(Item, error)) error {
	err := send(ctx, items)
	if !refusedForContent(err) {
		return err
	}
	if len(items) == 1 {
		skip(items[0], err)
		return nil
	}
	if err := sendAcceptable(ctx, items[:len(items)/2], send, skip); err != nil {
		return err
	}
	return sendAcceptable(ctx, items[len(items)/2:], send, skip)
}

func refusedForContent(err error) bool {
	reason := api.ReasonOf(err)
	return reason == api.ReasonInvalidArgument || reason == api.ReasonLimitExceeded
}
