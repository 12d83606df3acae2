package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/scope"
	"github.com/tenure-cp/tenure/api"
)

const (
	// cachePatience is how long a call waits for a stamp to reach the cache, before it leaves that to a chore.
	cachePatience = 2 * time.Second
	// cacheDelay is when that chore looks again.
	cacheDelay = 100 * time.Millisecond
	// uncachedDelay is how often to look at a held object that the cache lacks, since no event will tell of its deletion.
	uncachedDelay = time.Minute
)

// prepare makes a held object ready for the work, and reports whether it is.
func (c *call) prepare(ctx context.Context) (ready bool, err error) {
	if c.object != nil {
		if reason := c.reasonToLetGo(ctx); reason != "" {
			return false, c.letGo(ctx, reason)
		}
		if c.awaitsParent(c.object) {
			return false, nil
		}
		if err := c.sendShardKey(ctx); err != nil || ctx.Err() != nil {
			return false, err
		}
		if ready, err := c.stamp(ctx); !ready {
			return false, err
		}
	}
	if err := c.sendWeight(ctx); err != nil {
		return false, err
	}
	return c.gather(ctx)
}

// reasonToLetGo returns "" if the agent is to keep the object.
// It keeps what it did not adopt, since a policy or a transfer gave it that.
func (c *call) reasonToLetGo(ctx context.Context) string {
	labels, adoptedBefore := c.object.GetLabels(), c.hold.adopted
	c.hold.adopted = scope.TermsOf(ctx).Adopted
	switch {
	case c.WatchOnly && c.belongsToAnother(c.object): // otherwise the stamp says so
		return "an owner label names another agent"
	case c.hold.adopted, c.Fence.Adopt == nil, c.hold.claim.Policy() != agentclient.PolicyName{}:
		return ""
	case c.object.GetDeletionTimestamp() != nil: // nobody else would remove the agent's finalizer
		return ""
	// An update that wipes all labels has dropped the marks, which are repaired. It has not chosen another owner.
	case c.WatchOnly, c.isAdoptedChild(c.object), labels[c.keys.Adopted] == c.Fence.Agent, adoptedBefore && len(labels) > 0:
		c.hold.adopted = adoptedBefore // so that a retry comes to the same end
		return "Adopt no longer says yes"
	default:
		return ""
	}
}

// letGo ends the agent's claim on an object that still exists. The marks go first, or they would bring it back.
func (c *call) letGo(ctx context.Context, reason string) error {
	logr.FromContextOrDiscard(ctx).Info("Leaving the object to others", "reason", reason)
	if !c.WatchOnly && c.object.GetLabels()[c.keys.Agent] == c.Fence.Agent {
		switch err := c.Objects.MergePatch(ctx, c.key, c.unmarkPatch()); {
		case apierrors.IsConflict(err):
			c.retryAfter = cacheDelay
			return nil
		case err != nil && !apierrors.IsNotFound(err):
			return fmt.Errorf("remove the marks of %s: %w", c.objectFor(c.key), err)
		}
	}
	c.leaveToOthers()
	return c.disown(ctx)
}

// metadataPatch is a merge patch. A nil value removes its key.
type metadataPatch struct {
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Labels          map[string]*string `json:"labels,omitempty"`
	Annotations     map[string]string  `json:"annotations,omitempty"`
}

func (p metadataPatch) encode() []byte {
	text, _ := json.Marshal(map[string]metadataPatch{"metadata": p}) // It is all text.
	return text
}

// unmarkPatch leaves a child the marks that it has from its parent.
func (c *call) unmarkPatch() []byte {
	have := c.object.GetLabels()
	labels := map[string]*string{c.keys.Agent: nil, c.keys.Token: nil, c.keys.Adopted: nil}
	switch {
	case have[marks.Parent] == "" || have[marks.Agent] != c.Fence.Agent:
		labels[marks.Holder(c.Fence.Agent)] = nil
	case c.kind.Aspect == "":
		labels = map[string]*string{marks.Token: new(ParentsToken(c.object)), marks.ParentToken: nil, c.keys.Adopted: nil}
	}
	return metadataPatch{ResourceVersion: c.object.GetResourceVersion(), Labels: labels}.encode()
}

// ParentsToken returns the token that a child has from its parent's holder.
func ParentsToken(child metav1.Object) string {
	labels := child.GetLabels()
	return cmp.Or(labels[marks.ParentToken], labels[marks.Token])
}

var keySeed = maphash.MakeSeed()

// sendShardKey keeps the claim's key true. An acquire does not, since it leaves an existing claim's terms alone.
func (c *call) sendShardKey(ctx context.Context) error {
	key, sent := scope.TermsOf(ctx).ShardKey, c.hold.shardKey
	hash := maphash.String(keySeed, key)
	if !c.usesShardKeys() || sent == hash {
		return nil
	}
	if err := c.hold.claim.Update(ctx, agentclient.Update{ShardKey: &key}); err != nil {
		return fmt.Errorf("set the shard key of %s: %w", c.objectFor(c.key), err)
	}
	c.hold.shardKey = hash
	if sent != 0 {
		c.hold.childrenHere, c.hold.search = false, nil // they carry the old key
	}
	return nil
}

func (c *call) weight() int32 { return min(max(c.Weight(c.object), 1), api.MaxWeight) }

func (c *call) sendWeight(ctx context.Context) error {
	if c.Weight == nil || !c.inCache {
		return nil
	}
	weight := c.weight()
	if weight == c.hold.weight {
		return nil
	}
	if err := c.hold.claim.Update(ctx, agentclient.Update{Weight: &weight}); err != nil {
		return fmt.Errorf("set the weight of %s: %w", c.objectFor(c.key), err)
	}
	c.hold.weight = weight
	return nil
}

// stamp marks the object as this holder's, and reports whether the cache shows that. By then the cache also
// shows all that former holders wrote to the object, since the stamp fences out their later writes.
func (c *call) stamp(ctx context.Context) (ready bool, err error) {
	version := c.object.GetResourceVersion()
	switch err := c.writeStamp(ctx); {
	case errors.Is(err, kube.ErrNotOurs):
		return false, c.letGo(ctx, err.Error())
	case apierrors.IsNotFound(err):
		c.cached.Delete(c.key)
		c.retryAfter = cacheDelay
		return false, nil
	case err != nil:
		return false, fmt.Errorf("stamp %s: %w", c.objectFor(c.key), err)
	}
	changed := c.object.GetResourceVersion() != version
	if changed || c.Share != nil && !c.inCache {
		c.cached.Delete(c.key)
		if shown, err := c.awaitStamp(ctx); !shown {
			c.retryAfter = cacheDelay
			return false, err
		}
	}
	if c.inCache {
		if c.Share == nil {
			c.cached.Store(c.key, c.object.GetUID())
		}
		return true, nil
	}
	// An object that has left the cache's selector is as good as deleted. One that has yet to arrive must not look so.
	if uid, _ := c.cached.Load(c.key); uid == c.object.GetUID() {
		return true, nil
	}
	c.retryAfter = uncachedDelay
	return false, nil
}

func (c *call) writeStamp(ctx context.Context) error {
	switch {
	case c.WatchOnly:
		return nil
	case c.DryStamp != nil:
		return c.DryStamp(ctx, c.object)
	}
	c.remember(ctx)
	return c.fence.Stamp(ctx, c.object)
}

func (c *call) remember(ctx context.Context) { scope.From(ctx).Remember(c.Version, c.object) }

// awaitStamp waits for the cache to show the marks that the object has now.
func (c *call) awaitStamp(ctx context.Context) (shown bool, err error) {
	if c.Share == nil && !c.inCache {
		return false, nil // it may be outside the cache's selector
	}
	stamped := c.object.GetLabels()
	return Await(ctx, func() (bool, error) {
		cached, err := c.Objects.Cached(ctx, c.key)
		if cached == nil || cached.GetUID() != c.object.GetUID() {
			return false, err
		}
		for _, label := range []string{c.keys.Token, c.keys.Adopted, marks.Holder(c.Fence.Agent)} {
			if cached.GetLabels()[label] != stamped[label] {
				return false, nil
			}
		}
		c.observation = observation{object: cached, inCache: true}
		c.remember(ctx)
		return true, nil
	})
}

// Await polls a cache for a short while, and reports whether it came to show what is expected.
func Await(ctx context.Context, shows func() (bool, error)) (bool, error) {
	deadline := time.Now().Add(cachePatience)
	for pause := time.Millisecond; ; pause = min(2*pause, cacheDelay) {
		if shown, err := shows(); shown || err != nil || time.Now().After(deadline) {
			return shown, err
		}
		retry.Sleep(ctx, pause)
		if ctx.Err() != nil {
			return false, ctx.Err()
		}
	}
}
