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
	if _, err := e.decider.Fresh(ctx); err != nil {
		return nil, err
	}
	candidate.LeaseTerm = e.store.Term()
	lease, err := e.store.GrantLease(ctx, rules.TTL(candidate))
	if err != nil {
		return nil, err
	}
	candidate.LeaseId = lease
	candidate.Uid = strings.ToLower(rand.Text()[:uidLength])
	if candidate.Name == "" {
		candidate.Name = rules.DefaultName(candidate)
	}

	var member, namesake *storev1.Member
	var agent *storev1.Agent
	o := e.decider.One(ctx, func(tx *decide.Tx, now time.Time) (err error) {
		current := tx.Agent(candidate.Agent)
		if agent, err = rules.Join(current, candidate.Agent, mode, now); err != nil {
			member = nil
			return err
		}
		var live bool
		namesake, live = tx.MemberNamed(candidate.Agent, candidate.Name)
		if !live {
			namesake = nil
		}
		member, err = rules.Register(candidate, namesake)
		if member != candidate {
			return err // nil if an earlier try of this request has registered it
		}
		if err := e.decider.Quotas.AdmitMember(tx, member.Agent); err != nil {
			member = nil
			return err
		}
		if agent != current {
			tx.PutAgent(agent)
		}
		member.RegisterTime = now.UnixMilli()
		member.Activity = rules.FirstActivity(tx, agent, member, now)
		tx.AttachMember(member)
		return nil
	})
	if member != candidate {
		_ = e.store.RevokeLease(ctx, lease) // It has no key, and would run out by itself.
	}
	if refusal, ok := errors.AsType[*api.Error](o.Err); ok && refusal.Reason == api.ReasonMemberNameInUse {
		if refusal.RetryAfter, err = e.store.LeaseRemaining(ctx, namesake.LeaseId); err != nil {
			refusal.RetryAfter = rules.TTL(namesake)
		}
	}
	err = o.Err
	if err == nil && member != candidate {
		// The caller counts its TTL from this try, not from the one whose reply it lost.
		_, err = e.renew(ctx, member.Uid)
	}
	if errors.Is(err, store.ErrLeaseEnded) || api.ReasonOf(err) == api.ReasonLeaseEnded {
		return nil, fmt.Errorf("%w: the lease ran out while the member was being registered", store.ErrUnavailable)
	}
	if err != nil {
		return nil, err
	}
	snapshot := o.Tx.Snapshot()
	if member == candidate {
		snapshot.SpellOutMember(member, o.Revision)
	}
	if agent.Mode == tenurev1.Agent_SINGLE_ACTIVE {
		// The member exists whatever comes of this, and the elected replica would do the same.
		if arranged, err := e.Arrange(ctx, member.Agent); err == nil && arranged.Live(member.Uid) {
			snapshot = arranged
			member, _ = arranged.Member(member.Uid)
		}
	}
	return present.Member(snapshot, member, true, time.Now()), nil
}
