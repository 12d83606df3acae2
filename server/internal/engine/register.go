package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// uidLength gives 100 random bits. Every held claim stores a uid, so it is no longer than it needs to be.
const uidLength = 20

// Register gives a candidate a uid and a lease, and creates its agent if need be.
func (e *Engine) Register(ctx context.Context, candidate *storev1.Member, mode tenurev1.Agent_Mode) (*tenurev1.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, decide.CallTimeout)
	defer cancel()
	candidate.Uid = strings.ToLower(rand.Text()[:uidLength])
	if candidate.Name == "" {
		candidate.Name = rules.DefaultName(candidate)
	}

	var uid string // the candidate's, or that of the member which an earlier try of this request has registered
	err := e.keeper.Begin(ctx, candidate, func(tx *decide.Tx, now time.Time) (admitted bool, err error) {
		member, err := e.admit(tx, candidate, mode, now)
		uid = member.GetUid()
		return member == candidate, err
	})
	var snapshot *store.Snapshot
	if err == nil {
		snapshot, err = e.keeper.Renew(ctx, uid, 0) // The caller counts its TTL from this try.
	}
	if errors.Is(err, store.ErrLeaseEnded) || api.ReasonOf(err) == api.ReasonLeaseEnded {
		return nil, fmt.Errorf("%w: the lease ran out while the member was being registered", store.ErrUnavailable)
	}
	if err != nil {
		return nil, err
	}
	if snapshot.Agent(candidate.Agent).GetMode() == tenurev1.Agent_SINGLE_ACTIVE {
		// The member exists whatever comes of this, and the elected replica would do the same.
		if arranged, err := e.Arrange(ctx, candidate.Agent); err == nil && arranged.Live(uid) {
			snapshot = arranged
		}
	}
	e.FollowRoster(ctx, candidate.Agent)
	member, _ := snapshot.Member(uid)
	return present.Member(snapshot, member, true, time.Now()), nil
}

// admit returns the member that the caller is from now on. If that is the candidate, it is ready to be stored, and its agent exists.
func (e *Engine) admit(tx *decide.Tx, candidate *storev1.Member, mode tenurev1.Agent_Mode, now time.Time) (*storev1.Member, error) {
	current := tx.Agent(candidate.Agent)
	agent, err := rules.Join(current, candidate.Agent, mode, now)
	if err != nil {
		return nil, err
	}
	namesake, live := tx.MemberNamed(candidate.Agent, candidate.Name)
	if !live {
		namesake = nil
	}
	if member, err := rules.Register(candidate, namesake); member != candidate {
		return member, err
	}
	if err := e.decider.Quotas.AdmitMember(tx, candidate.Agent); err != nil {
		return nil, err
	}
	if agent != current {
		tx.PutAgent(agent)
	}
	candidate.RegisterTime = now.UnixMilli()
	candidate.Activity = rules.FirstActivity(tx, agent, candidate, now)
	return candidate, nil
}

// Format returns the version of the stored format as this replica last saw it, or 0 if it is not ready.
func (e *Engine) Format() int32 {
	if s := e.hub.Latest(); s != nil {
		return s.Format()
	}
	return 0
}
