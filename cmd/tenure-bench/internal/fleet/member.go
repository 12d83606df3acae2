package fleet

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// member is a library member that works as a controller does: it uses each of its objects
// through Do, and goes back to an object whenever the claim's context has ended.
type member struct {
	*agentclient.Member
	life context.Context
	lost *atomic.Int64 // the fleet's count of contexts that have ended

	ended  chan agentclient.Object // the objects to go back to
	held   atomic.Int64            // claims with a live context
	latest atomic.Pointer[agentclient.Claim]
	dead   atomic.Bool
}

// use calls Do until that has worked, or until ctx ends.
func (m *member) use(ctx context.Context, object agentclient.Object) error {
	for {
		err := m.Do(ctx, object, func(_ context.Context, claim *agentclient.Claim) error {
			m.follow(claim)
			return nil
		})
		if err == nil || rig.Sleep(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}

// follow counts a claim as held until its context ends.
func (m *member) follow(claim *agentclient.Claim) {
	m.latest.Store(claim)
	m.held.Add(1)
	context.AfterFunc(claim.Context(), func() {
		if !m.dead.Load() {
			m.lost.Add(1)
			m.held.Add(-1)
			m.ended <- claim.Object()
		}
	})
}

// work goes back to one object at a time, until the member dies.
func (m *member) work() {
	for {
		select {
		case object := <-m.ended:
			_ = m.use(m.life, object) // It fails only when the member dies.
		case <-m.life.Done():
			return
		}
	}
}
