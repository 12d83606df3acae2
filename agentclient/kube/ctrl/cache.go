package ctrl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// ShardedCache is the NewCache of a manager whose replica caches only its share of some kinds: the objects that
// its guards hold, and their children. Every other kind stays whole. The manager's cache options still apply.
//
// member is the config for [Join], with a Name and the Mode SHARDED. Give each kind in the form that the controllers
// read it in. A List of such a kind returns the share. A Get of an object outside the share asks the API server.
func ShardedCache(member agentclient.MemberConfig, kinds ...client.Object) cache.NewCacheFunc {
	return func(config *rest.Config, options cache.Options) (cache.Cache, error) {
		switch err := api.ValidateAgentName("agent", member.Agent); {
		case err != nil:
			return nil, err
		case member.Mode != tenurev1.Agent_SHARDED:
			return nil, errors.New("a sharded cache is for objects that are shared out; set the member's Mode to SHARDED")
		case member.Name == "":
			return nil, errors.New("a sharded cache selects objects by its member's name; set the member's Name, such as to the pod's")
		case len(kinds) == 0:
			return nil, errors.New("a sharded cache needs kinds; give it those that the guards reconcile, and those of their children")
		}
		c := &shardedCache{member: member, holderLabel: marks.Holder(member.Agent), holder: marks.Value(member.Name)}
		if err := c.build(config, options, kinds); err != nil {
			return nil, fmt.Errorf("make the sharded cache: %w", err)
		}
		return c, nil
	}
}

// shardedCache selects some kinds by a label that names their holder.
type shardedCache struct {
	cache.Cache
	live     *liveReader
	children *childLister

	member              agentclient.MemberConfig
	holderLabel, holder string
}

func (c *shardedCache) build(config *rest.Config, options cache.Options, prototypes []client.Object) (err error) {
	if c.live, err = newLiveReader(config, options); err != nil {
		return err
	}
	c.children = newChildLister(c.live)
	scheme, compactor := c.live.client.Scheme(), newCompactor(c.member.Agent, c.holder)
	byObject := map[client.Object]cache.ByObject{}
	maps.Copy(byObject, options.ByObject)
	for _, prototype := range prototypes {
		kind, err := kindOf(prototype, scheme)
		if err != nil {
			return err
		}
		if c.shards(kind) {
			return fmt.Errorf("it is given %s twice", kind.Kind)
		}
		key, given := optionsFor(kind, options, scheme)
		sharded, err := newShardedKind(kind, given, options, c.live.client.RESTMapper())
		if err != nil {
			return err
		}
		c.live.kinds[kind.GroupVersionKind] = sharded
		byObject[key] = sharded.narrow(given, c.whereHolder(selection.Equals, c.holder), compactor)
	}
	options.ByObject = byObject
	c.Cache, err = cache.New(config, options)
	return err
}

// whereHolder returns a requirement on the holder label. Its key and its values come from marks, and so are valid.
func (c *shardedCache) whereHolder(operator selection.Operator, values ...string) labels.Requirement {
	requirement, _ := labels.NewRequirement(c.holderLabel, operator, values)
	return *requirement
}

// shards reports whether the cache has only a share of a kind. A nil cache shards nothing.
func (c *shardedCache) shards(kind kind) bool {
	return c != nil && c.live.kinds[kind.GroupVersionKind] != nil
}

// unlabelled returns the stores of all its kinds. A nil cache has none.
func (c *shardedCache) unlabelled() (stores []*unlabelled) {
	if c == nil {
		return nil
	}
	for _, kind := range c.live.kinds {
		stores = slices.AppendSeq(stores, maps.Values(kind.unlabelled))
	}
	return stores
}

func (c *shardedCache) Start(ctx context.Context) error {
	var reflectors sync.WaitGroup
	defer reflectors.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, store := range c.unlabelled() {
		reflectors.Go(func() { store.run(ctx, c.live.metadata, c.whereHolder(selection.DoesNotExist)) })
	}
	return c.Cache.Start(ctx)
}

func (c *shardedCache) WaitForCacheSync(ctx context.Context) bool {
	return c.Cache.WaitForCacheSync(ctx) && !slices.ContainsFunc(c.unlabelled(), func(store *unlabelled) bool { return store.awaitSync(ctx) != nil })
}

// Get never calls an object missing only because it is in another share, or in none.
func (c *shardedCache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	err := c.Cache.Get(ctx, key, obj, options...)
	if !apierrors.IsNotFound(err) {
		return err
	}
	if gvk, _ := apiutil.GVKForObject(obj, c.live.client.Scheme()); c.live.kinds[gvk] == nil {
		return err
	}
	return c.live.Get(ctx, key, obj, options...)
}
