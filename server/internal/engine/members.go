package engine

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Heartbeat renews a member's lease. It writes only if the report has changed,
// stoppedToken confirms a pause, or etcd has a new leader.
func (e *Engine) Heartbeat(ctx context.Context, uid string, report *tenurev1.Report, stoppedToken int64) (*tenurev1.HeartbeatResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// The reply must show every drain and pause from before the call. Renewing and
	// arranging both end on such a snapshot.
	snapshot, err := e.renew(ctx, uid)
	if err != nil {
		return nil, err
	}
	member, _ := snapshot.Member(uid)
	if rules.Heartbeat(member, report, stoppedToken) != member {
		if err = e.storeHeartbeat(ctx, uid, report, stoppedToken); err == nil {
			snapshot, err = e.Arrange(ctx, member.Agent)
		}
		if err == nil {
			member, err = rules.LiveMember(snapshot, uid)
		}
		if err != nil {
			return nil, err
		}
	}
	return &tenurev1.HeartbeatResponse{
		Member:         presentMember(snapshot, member, true, time.Now()),
		NoticeRevision: snapshot.NoticeRevision(uid),
		DrainTimeout:   shortestTimeout(snapshot, member),
	}, nil
}

// shortestTimeout is that of the member's drains and its pause, or nil if it has none. Each keeps
// the timeout that it began with, which the agent's may differ from by now.
func shortestTimeout(s *store.Snapshot, m *storev1.Member) *durationpb.Duration {
	timeout := s.ShortestDrain(m.Uid)
	if m.Activity == tenurev1.Member_PAUSING {
		pause := time.Duration(m.PauseTimeout) * time.Millisecond
		timeout = min(cmp.Or(timeout, pause), pause)
	}
	if timeout == 0 || m.Activity == tenurev1.Member_PAUSED {
		return nil
	}
	return durationpb.New(timeout)
}

func (e *Engine) storeHeartbeat(ctx context.Context, uid string, report *tenurev1.Report, stoppedToken int64) error {
	return e.decide(ctx, func(tx *store.Tx, _ time.Time) error {
		member, err := rules.LiveMember(tx, uid)
		if err != nil {
			return err
		}
		if next := rules.Heartbeat(member, report, stoppedToken); next != member {
			tx.PutMember(next)
			if next.Activity != member.Activity || next.Report.GetUnhealthy() != member.Report.GetUnhealthy() {
				tx.Refer(member.Agent)
			}
			tx.Hurry()
		}
		return nil
	}).err
}

// Evict makes a live member's calls fail until its lease runs out, or removes a dead one's record.
func (e *Engine) Evict(ctx context.Context, uid string) error {
	return e.decide(ctx, func(tx *store.Tx, _ time.Time) error {
		member, live := recordOf(tx, uid)
		if member == nil {
			return api.Errorf(api.ReasonNotFound, "there is no member %q; list the members to see their uids", uid)
		}
		if next := rules.Evict(member, live); next == nil {
			tx.DeleteMember(member)
		} else if next != member {
			tx.PutMember(next)
			tx.Refer(member.Agent)
		}
		return nil
	}).err
}

// Deregister ends a member's lease and removes its record, if either is still there.
func (e *Engine) Deregister(ctx context.Context, uid string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var member *storev1.Member
	o := e.decide(ctx, func(tx *store.Tx, _ time.Time) error {
		if member, _ = recordOf(tx, uid); member != nil {
			tx.DeleteMember(member)
			tx.Hurry()
		}
		return nil
	})
	if o.err == nil && member != nil {
		_ = e.store.RevokeLease(ctx, member.LeaseId) // Its key is gone, which is what makes the member dead.
		if o.tx.Snapshot().Agent(member.Agent).GetMode() == tenurev1.Agent_SINGLE_ACTIVE {
			_, _ = e.Arrange(ctx, member.Agent) // This only spares the next member a wait for the elected replica.
		}
	}
	return o.err
}

// recordOf reads a member in order to rewrite its record, which a namesake may replace even once it is dead.
func recordOf(tx *store.Tx, uid string) (member *storev1.Member, live bool) {
	if member, _ = tx.Member(uid); member == nil {
		return nil, false
	}
	return tx.MemberNamed(member.Agent, member.Name)
}

// ListMembers returns one page of an agent's members, or of all if agent is empty.
func (e *Engine) ListMembers(ctx context.Context, agent string, page Page) (members []*tenurev1.Member, next store.Key, err error) {
	snapshot, err := e.fresh(ctx)
	if err != nil {
		return nil, "", err
	}
	now := time.Now()
	members, next = fill(page, func(yield func(store.Key, *tenurev1.Member) bool) {
		for key, m := range snapshot.Members(agent, page.After) {
			if !yield(key, presentMember(snapshot, m, snapshot.Live(m.Uid), now)) {
				return
			}
		}
	})
	return members, next, nil
}
