package guard

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
)

// ErrCacheBehind is the error of a [Config.Gather] whose stamps have yet to reach the cache.
var ErrCacheBehind = errors.New("the cache has yet to show the children")

// MayGather reports whether a parent's holder may mark a child that it has not asked to write. Under an
// aspect a controller reference is not enough, since it more likely points from another operator's child.
func MayGather(parent agentclient.Object, child metav1.Object) bool {
	return parent.Aspect == "" || child.GetLabels()[marks.Parent] == marks.ParentValue(parent)
}

// search is one call of [Config.Locate]. No worker waits for it, so that many objects can share the API server's answer.
type search struct {
	done     chan struct{}
	children []*metav1.PartialObjectMetadata
	err      error
}

// gather brings the object's children into the cache, and reports whether they are there.
func (c *call) gather(ctx context.Context) (ready bool, err error) {
	h, parent := c.hold, c.objectFor(c.key)
	if c.Gather == nil || c.DryStamp != nil {
		return true, nil
	}
	if h.gathered.Swap(true) && h.childrenHere { // set first, so that a child that is found meanwhile is not lost
		return true, nil
	}
	var located []*metav1.PartialObjectMetadata
	if c.Locate != nil && !h.childrenHere {
		s := c.finishedSearch()
		if s == nil {
			return false, nil
		}
		if s.err != nil {
			return false, fmt.Errorf("find the children of %s: %w", parent, s.err)
		}
		located = s.children
	}
	err = c.Gather(ctx, parent, located)
	h.childrenHere = err == nil
	if errors.Is(err, ErrCacheBehind) {
		c.retryAfter = cacheDelay
		return false, nil
	}
	return err == nil, err
}

// finishedSearch returns nil while the hold's search runs, and starts one if there is none. Its end makes a chore.
func (c *call) finishedSearch() *search {
	s := c.hold.search
	if s == nil {
		s = &search{done: make(chan struct{})}
		c.hold.search = s
		g, key := c.Guard, c.key // and not the call, which has a copy of the object
		g.Locate(g.objectFor(key), func(children []*metav1.PartialObjectMetadata, err error) {
			s.children, s.err = children, err
			close(s.done)
			g.addChore(key, 0)
		})
	}
	select {
	case <-s.done:
		c.hold.search = nil
		return s
	default:
		return nil
	}
}
