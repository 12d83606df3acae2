package shares

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// ledger follows an agent's claims through a watch.
type ledger struct {
	mu      sync.Mutex
	claims  map[string]holding // by the object's name
	held    int
	moves   int // from one member to another
	changed time.Time
	err     error
}

type holding struct {
	member string // that holds it, or did last
	weight int64
	held   bool
}

func (l *ledger) follow(ctx context.Context, client *agentclient.Client, agent string) {
	for event, err := range client.WatchClaims(ctx, agentclient.ClaimFilter{Agent: agent}) {
		l.mu.Lock()
		l.err = err
		if event.Claim != nil {
			l.enter(event)
		}
		l.mu.Unlock()
	}
}

func (l *ledger) enter(event agentclient.ClaimEvent) {
	claim := event.Claim
	name := claim.GetObject().GetName()
	was := l.claims[name]
	l.changed = time.Now()
	if was.held {
		l.held--
	}
	if event.Type == agentclient.Removed {
		delete(l.claims, name)
		return
	}
	is := holding{member: was.member, weight: int64(claim.GetWeight()), held: claim.GetState() == tenurev1.Claim_HELD}
	if is.held {
		is.member = claim.GetMemberName()
		l.held++
	}
	if was.member != "" && is.member != was.member {
		l.moves++
	}
	l.claims[name] = is
}

func (l *ledger) isCalm(objects int) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held == objects && len(l.claims) == objects && time.Since(l.changed) >= calm, l.err
}

// takeMoves returns the moves since it was last called.
func (l *ledger) takeMoves() (moves int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	moves, l.moves = l.moves, 0
	return moves
}

// weights returns that of the busiest member, and that of all.
func (l *ledger) weights() (busiest, total int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	byMember := map[string]int64{}
	for _, claim := range l.claims {
		byMember[claim.member] += claim.weight
		total += claim.weight
	}
	return slices.Max(slices.Collect(maps.Values(byMember))), total
}
