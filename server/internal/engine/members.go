package engine

import (
	"context"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/engine/watch"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Heartbeat renews a member's lease. It writes only if the report has changed,
// stoppedToken confirms a pause, or the member has come from another replica.
func (e *Engine) Heartbeat(ctx context.Context, uid string, report *tenurev1.Report, stoppedToken int64) (*tenurev1.HeartbeatResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, decide.CallTimeout)
	defer cancel()
	var delay time.Duration
	if stoppedToken == 0 { // Otherwise the next active member waits for it.
		delay = e.keeper.GatherDelay()
	}
	// The reply must show every drain and pause from before the call. Renewing and
	// arranging both end on such a snapshot.
	snapshot, err := e.keeper.Renew(ctx, uid, delay)
	if err != nil {
		return nil, err
	}
	member, _ := snapshot.Member(uid)
	if rules.Heartbeat(member, report, stoppedToken) != member {
		if err := e.storeHeartbeat(ctx, uid, report, stoppedToken); err != nil {
			return nil, err
		}
		if snapshot, err = e.Arrange(ctx, member.Agent); err != nil {
			return nil, err
		}
		if member, err = rules.LiveMember(snapshot, uid); err != nil {
			return nil, err
		}
	}
	reply := present.Heartbeat(snapshot, member, time.Now())
	reply.Busy = delay > 0
	return reply, nil
}

func (e *Engine) storeHeartbeat(ctx context.Context, uid string, report *tenurev1.Report, stoppedToken int64) error {
	return e.decider.One(ctx, func(tx *decide.Tx, _ time.Time) error {
		member, err := rules.LiveMember(tx, uid)
		if err != nil {
			return err
		}
		if next := rules.Heartbeat(member, report, stoppedToken); next != member {
			tx.PutMember(next)
			tx.Hurry()
		}
		return nil
	}).Err
}

// Evict makes a live member's calls fail until its lease runs out, or removes a dead one's record.
func (e *Engine) Evict(ctx context.Context, uid string) error {
	return e.decider.One(ctx, func(tx *decide.Tx, _ time.Time) error {
		member, live := memberToRewrite(tx, uid)
		if member == nil {
			return api.Errorf(api.ReasonNotFound, "there is no member %q; list the members to see their uids", uid)
		}
		if next := rules.Evict(member, live); next == nil {
			tx.DeleteMember(member)
		} else if next != member {
			tx.PutMember(next)
		}
		return nil
	}).Err
}

// Deregister ends a member's lease and removes its record, if either is still there.
func (e *Engine) Deregister(ctx context.Context, uid string) error {
	ctx, cancel := context.WithTimeout(ctx, decide.CallTimeout)
	defer cancel()
	var member *storev1.Member
	o := e.decider.One(ctx, func(tx *decide.Tx, _ time.Time) error {
		if member, _ = memberToRewrite(tx, uid); member != nil {
			tx.DeleteMember(member)
			tx.Hurry()
		}
		return nil
	})
	if o.Err == nil && member != nil && o.Tx.Snapshot().Agent(member.Agent).GetMode() == tenurev1.Agent_SINGLE_ACTIVE {
		_, _ = e.Arrange(ctx, member.Agent) // This only spares the next member a wait for the elected replica.
	}
	e.FollowRoster(ctx, member.GetAgent())
	return o.Err
}

// memberToRewrite reads a member and guards its record even if it is dead, since a new member of the same name may replace that.
func memberToRewrite(tx *decide.Tx, uid string) (member *storev1.Member, live bool) {
	if member, _ = tx.Member(uid); member == nil {
		return nil, false
	}
	return tx.MemberNamed(member.Agent, member.Name)
}

// ListMembers returns one page of an agent's members, or of all if agent is empty.
func (e *Engine) ListMembers(ctx context.Context, agent string, page read.Page) (members []*tenurev1.Member, next store.Key, err error) {
	snapshot, err := e.decider.Fresh(ctx)
	if err != nil {
		return nil, "", err
	}
	now := time.Now()
	members, next = read.Fill(page, func(yield func(store.Key, *tenurev1.Member) bool) {
		for key, m := range snapshot.Members(agent, page.After) {
			if !yield(key, present.Member(snapshot, m, snapshot.Live(m.Uid), now)) {
				return
			}
		}
	})
	return members, next, nil
}

// WatchMembers sends the members that match a filter, and then each one again when it changes. It returns only with an error.
func (e *Engine) WatchMembers(ctx context.Context, f watch.MemberFilter, send func(*tenurev1.WatchMembersResponse) error) error {
	return e.hub.Members(ctx, e.decider, f, send)
}
