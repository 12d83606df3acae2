package guard

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/agentclient/internal/tokenless"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// sweepInterval is how often a member with a sharded cache looks for the objects that are in no member's cache.
const sweepInterval = 5 * time.Minute

// keepFollowing outlasts a refusal, such as a missing permission. The library deals with faults by itself.
func keepFollowing(ctx context.Context, follow func(context.Context) error) {
	for backoff := (retry.Backoff{Max: 30 * time.Second}); ; backoff.Wait(ctx) {
		err := follow(ctx)
		if ctx.Err() != nil || errors.Is(err, agentclient.ErrStopped) || errors.Is(err, agentclient.ErrClosed) {
			return
		}
		logr.FromContextOrDiscard(ctx).Error(err, "Cannot follow the objects that change hands; trying again")
	}
}

func (g *Guard) followHolds(ctx context.Context) error {
	for event, err := range g.Member.WatchHolds(ctx) {
		if err != nil {
			return err
		}
		key, ours := g.keyFor(event.Object)
		if ours && event.Type == agentclient.Lost {
			g.forgetIfEnded(key)
		}
		// The guard's own acquires and releases need no chore, which would have it take an absent object over and over.
		own := event.Type == agentclient.Gained && event.Reason == tenurev1.Claim_ACQUIRED && g.holdOn(key) != nil ||
			errors.Is(event.Cause, agentclient.ErrReleased)
		switch {
		case !ours, own:
		case event.Type == agentclient.Reconfigured:
			g.lookAgain(key, 0)
		default:
			g.waitlist.noteChange(key)
			g.addChore(key, 0)
		}
	}
	return nil
}

func (g *Guard) followClaims(ctx context.Context) error {
	kind := g.kind.Canonical()
	filter := agentclient.ClaimFilter{
		Cluster: kind.Cluster, Group: cmp.Or(kind.Group, api.CoreGroup), Kind: kind.Kind, Aspect: kind.Aspect, PlainOnly: true,
	}
	if g.Share != nil {
		filter.State = tenurev1.Claim_FREE // a watch of all claims would grow with the other shares
	}
	for change, err := range g.Fence.Tenure.WatchClaims(ctx, filter) {
		if err != nil {
			return err
		}
		if change.Type == agentclient.Synced { // a snapshot does not show what came free before it
			g.retryWaiting()
		} else if key, _ := g.keyFor(api.ObjectFromProto(change.Claim.GetObject())); g.callsForChore(key, change) {
			g.addChore(key, 0)
		}
	}
	return nil
}

func (g *Guard) callsForChore(key Key, change agentclient.ClaimEvent) bool {
	removed := change.Type == agentclient.Removed
	switch {
	case g.Share != nil:
		// An object whose claim was taken away is still labelled for its holder, which may have died.
		return !removed && (g.waitlist.noteChange(key) || change.Claim.GetReason() != tenurev1.Claim_RELEASED)
	case removed:
		return g.waitlist.noteChange(key)
	case change.Claim.GetState() == tenurev1.Claim_RESERVED && g.isOurs(change.Claim):
		// If the object was deleted while nobody held it, this is all that is left to tell of it.
		g.waitlist.noteChange(key)
		return true
	default:
		return false
	}
}

func (g *Guard) followActivity(ctx context.Context) error {
	return g.Member.WhileActive(tokenless.Mark(ctx), func(ctx context.Context, _ int64) error {
		g.retryWaiting()
		for g.Share != nil && ctx.Err() == nil {
			if err := g.sweep(ctx); err != nil {
				return err
			}
			retry.Sleep(ctx, sweepInterval)
		}
		<-ctx.Done()
		return nil
	})
}

func (g *Guard) retryWaiting() {
	for _, key := range g.waitlist.noteChangeOfAll() {
		g.addChore(key, 0)
	}
}

// sweep finds the objects that are labelled for a member that is gone. Their claims
// bring nearly all of them to a new holder anyway, but not if Tenure's store was lost.
func (g *Guard) sweep(ctx context.Context) error {
	var live []string
	for member, err := range g.Fence.Tenure.ListMembers(ctx, agentclient.MemberFilter{Agent: g.Fence.Agent}) {
		if err != nil {
			return err
		}
		if member.GetActivity() != tenurev1.Member_ACTIVITY_UNSPECIFIED {
			live = append(live, member.GetName())
		}
	}
	var abandoned []Key // all of them first, since a list that is left open expires
	for key, err := range g.Share.Abandoned(ctx, live) {
		if err != nil {
			return err
		}
		abandoned = append(abandoned, key)
	}
	for i := 0; i < len(abandoned) && g.AwaitRoom(ctx); i++ {
		g.addChore(abandoned[i], 0)
	}
	return nil
}
