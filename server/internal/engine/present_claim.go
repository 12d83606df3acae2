package engine

import (
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

func presentClaim(s *store.Snapshot, r record) *tenurev1.Claim { return new(presenter).claim(s, r) }

// presenter presents a run of claims from one epoch. Those of a batch mostly have
// the same etag and history, which they then share, so none of them may be changed.
type presenter struct {
	brief         bool // as in BatchAcquireRequest
	numberConfigs bool // likewise; every claim must then be sent, in order

	configs  configNumbers
	revision int64
	etag     string
	stored   []*storev1.Change
	history  []*tenurev1.Claim_Change
}

func (p *presenter) claim(s *store.Snapshot, r record) *tenurev1.Claim {
	c := &tenurev1.Claim{
		State:    r.State(),
		Reason:   r.Reason,
		Sticky:   r.Sticky,
		Source:   r.Source,
		Priority: r.Priority,
		Policy:   r.Policy,
		Reported: r.Reported(),
	}
	c.Config, c.ConfigNumber = p.config(s, r)
	if r.HolderUid != "" {
		c.Token = &r.Token
	}
	if r.Policy != nil {
		c.Pending = pending(s, r.Summary())
	}
	if r.Drain != nil {
		c.Successor, c.DrainDeadline = rules.Successor(s, r.Record), presentTime(r.Drain.Deadline)
	}
	if p.brief {
		return c
	}
	if p.etag == "" || p.revision != r.revision {
		p.revision, p.etag = r.revision, etag(s, r.revision)
	}
	if !slices.EqualFunc(p.stored, r.History, sameChange) {
		p.stored, p.history = r.History, presentHistory(r.History)
	}
	c.Object, c.Agent, c.MemberUid, c.MemberName = r.Object.Proto(), r.Agent, r.HolderUid, r.HolderName
	c.Etag, c.History = p.etag, p.history
	return c
}

// config returns a claim's config, its number, or both.
func (p *presenter) config(s *store.Snapshot, r record) (*structpb.Struct, *int32) {
	encoded := r.appliedConfig(s)
	if encoded == nil || !p.numberConfigs {
		return presentConfig(encoded), nil
	}
	number, sent := p.configs.number(r.appliedConfigID(), len(encoded))
	if sent {
		return nil, &number
	}
	return presentConfig(encoded), &number
}

func presentHistory(stored []*storev1.Change) []*tenurev1.Claim_Change {
	history := make([]*tenurev1.Claim_Change, len(stored))
	for i, change := range stored {
		history[i] = &tenurev1.Claim_Change{
			Time: presentTime(change.Time), Reason: change.Reason, Agent: change.Agent, MemberName: change.MemberName, Actor: change.Actor,
		}
	}
	return history
}

// sameChange compares all that presentHistory shows.
func sameChange(a, b *storev1.Change) bool {
	return a.Time == b.Time && a.Reason == b.Reason && a.Agent == b.Agent && a.MemberName == b.MemberName && a.Actor == b.Actor
}

func pending(s *store.Snapshot, summary store.Summary) bool {
	return summary.Policy.Name != "" && rules.Pending(summary, s.Policy(summary.Policy))
}
