package ctrl

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/guard"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/scope"
)

// A child is found in one of three places. The API server has those that are labelled for a former holder.
// The cache of unlabelled objects has those that were made without the fence, or before Tenure came.
// The manager's cache has those that lack only a parent label or a shard key.

func (g *Guard) listenForChildren(ctx context.Context) error {
	sources := g.member.childSources()
	if len(sources) == 0 {
		return nil
	}
	namespaced, err := g.client.IsObjectNamespaced(g.kind.prototype)
	for _, source := range sources {
		err = errors.Join(err, listen(ctx, source.cache, source.kind, g.core.ChildEvents(namespaced)))
	}
	for _, store := range g.member.cache.unlabelled() {
		store.listen(g.core.ChildEvents(namespaced))
	}
	return err
}

// foundChild is a child, and the form in which the manager caches its kind.
type foundChild struct {
	*metav1.PartialObjectMetadata
	cachedAs kind
}

// gather stamps a parent's children for this replica, and waits until the cache shows them.
func (g *Guard) gather(ctx context.Context, parent agentclient.Object, located []*metav1.PartialObjectMetadata) error {
	children, err := g.findChildren(ctx, parent, located)
	if err != nil {
		return fmt.Errorf("find the children of %s: %w", parent, err)
	}
	var expected []foundChild
	for _, child := range children {
		switch err := g.stampChild(ctx, child); {
		case errors.Is(err, kube.ErrNotOurs):
			log.FromContext(ctx).Info("Leaving a child to others, so this replica's cache may lack it", "reason", err.Error())
		case err == nil:
			expected = append(expected, child)
		case !apierrors.IsNotFound(err):
			return fmt.Errorf("stamp %s %s, a child of %s: %w", child.cachedAs.Kind, client.ObjectKeyFromObject(child), parent, err)
		}
	}
	shown, err := guard.Await(ctx, func() (bool, error) {
		for ; len(expected) > 0; expected = expected[1:] {
			child := expected[0]
			cached, err := read(ctx, g.member.informers(), child.cachedAs, client.ObjectKeyFromObject(child))
			if cached == nil || guard.ParentsToken(cached) != guard.ParentsToken(child) {
				return false, err
			}
		}
		return true, nil
	})
	if !shown && err == nil {
		return guard.ErrCacheBehind
	}
	return err
}

// findChildren returns each child once. The API server's copy comes first, since it is the newest.
func (g *Guard) findChildren(ctx context.Context, parent agentclient.Object, located []*metav1.PartialObjectMetadata) ([]foundChild, error) {
	var found []foundChild
	for _, child := range located {
		found = append(found, foundChild{child, g.member.cache.live.kinds[child.GroupVersionKind()].kind})
	}
	add := func(children []runtime.Object, cachedAs kind) {
		for _, child := range children {
			metadata := meta.AsPartialObjectMetadata(child.(metav1.Object)).DeepCopy()
			metadata.SetGroupVersionKind(cachedAs.GroupVersionKind)
			found = append(found, foundChild{metadata, cachedAs})
		}
	}
	for _, store := range g.member.cache.unlabelled() {
		children, err := store.childrenOf(ctx, parent)
		if err != nil {
			return nil, err
		}
		add(children, store.kind.kind)
	}
	for _, source := range g.member.childSources() {
		children, err := source.childrenOf(ctx, parent, g.client.Scheme())
		if err != nil {
			return nil, err
		}
		add(children, source.kind)
	}
	seen := map[types.UID]bool{}
	return slices.DeleteFunc(found, func(child foundChild) bool {
		again := seen[child.UID]
		seen[child.UID] = true
		return again || !guard.MayGather(parent, child)
	}), nil
}

// stampChild leaves a child alone if it is where it belongs. The token can wait for the first write.
func (g *Guard) stampChild(ctx context.Context, child foundChild) error {
	terms, labels := scope.TermsOf(ctx), child.Labels
	needsKey := terms.ShardKey != "" && terms.Adopters[child.cachedAs.GroupKind()] && labels[marks.ShardKey] != terms.ShardKey
	needsHolder := g.member.cache.shards(child.cachedAs) && labels[g.member.cache.holderLabel] != terms.Holder
	if !needsKey && !needsHolder && labels[marks.Parent] != "" && labels[marks.Agent] == g.member.config.Agent {
		return nil
	}
	scope.From(ctx).Remember(child.cachedAs.GroupVersionKind, child.PartialObjectMetadata)
	return g.core.Fencing().Stamp(ctx, child.PartialObjectMetadata)
}
