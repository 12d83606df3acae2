package guard

import (
	"maps"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-cp/tenure/agentclient"
)

// hold is what the guard has done under one claim. There is one for each object of a share, so it is kept small.
type hold struct {
	claim *agentclient.Claim

	marked    atomic.Pointer[types.UID] // for the fence
	deletedAt atomic.Pointer[time.Time] // when the object left the cache, unless it has come back
	news      atomic.Int32              // counts the events that call for a chore; the grant is the first
	handled   atomic.Int32              // how many of those came before the work last read the object
	gathered  atomic.Bool               // no child has been found without its marks since they were last stamped

	// The rest is used only within Member.Do, which runs one call at a time.
	weight       int32   // as last sent
	shardKey     uint64  // the hash of the one that was last sent, or 0
	search       *search // for children that are labelled for a former holder, until its result is used
	childrenHere bool    // there are no such children
	adopted      bool    // Adopt said yes at the last look
	sawDeletion  bool    // the work has been called for the absent object
}

// settled reports whether the work has seen all that a chore would.
func (h *hold) settled() bool { return h.handled.Load() == h.news.Load() }

// noteHold returns the record of a claim.
func (g *Guard) noteHold(key Key, claim *agentclient.Claim) *hold {
	if h := g.holdOn(key); h != nil && h.claim == claim {
		return h
	}
	g.forgetIfEnded(key)
	h := &hold{claim: claim}
	h.news.Store(1)
	g.mu.Lock()
	g.held[key] = h
	g.mu.Unlock()
	if g.Observer != nil {
		g.Observer.HoldBegan()
	}
	return h
}

// holdOn returns nil unless the member holds the object.
func (g *Guard) holdOn(key Key) *hold {
	g.mu.Lock()
	h := g.held[key]
	g.mu.Unlock()
	if h != nil && h.claim.Err() == nil {
		return h
	}
	return nil
}

func (g *Guard) forgetIfEnded(key Key) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if h := g.held[key]; h != nil && g.reportEnd(key, h) {
		delete(g.held, key)
	}
}

// forgetEnded finds the holds whose end the watch has not told of, since they were short.
func (g *Guard) forgetEnded() {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.held, g.reportEnd)
}

// reportEnd tells the observer if a hold has ended, and reports whether it has.
func (g *Guard) reportEnd(_ Key, h *hold) bool {
	cause := h.claim.Err()
	if cause != nil && g.Observer != nil {
		g.Observer.HoldEnded(cause)
	}
	return cause != nil
}
