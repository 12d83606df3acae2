package agentclient

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Claim is one grant of an object to a member. Once it has ended, it never comes back.
type Claim struct {
	registration *registration
	activation   *activation
	slot         *slot
	spelling     objectKey
	token        int64
	reason       tenurev1.Claim_Reason

	// The registration's lock guards the rest.
	kept    bool // an Acquire has returned it, so only a Release says that its work has stopped
	source  string
	config  *structpb.Struct
	policy  PolicyName
	edition int             // counts changes of config
	cause   error           // why it ended, unless that was with the registration
	ctx     context.Context // made on first use, since most claims of a large batch never need one
	cancel  context.CancelCauseFunc
	release *release

	countdown *countdown // set once it drains
}

// Object returns the object, as it was written in the call that acquired it.
func (c *Claim) Object() Object { return c.spelling.object() }

// Token returns the fencing token, which is greater than that of every earlier grant of the object.
func (c *Claim) Token() int64 { return c.token }

// Policy returns the policy that owns the object. It is the zero value for a direct claim.
func (c *Claim) Policy() PolicyName {
	c.registration.mu.Lock()
	defer c.registration.mu.Unlock()
	return c.policy
}

// Config returns a copy of the applied config, or nil if there is none. A policy can change
// it while the claim lasts, which [Member.WatchHolds] tells of.
func (c *Claim) Config() *structpb.Struct {
	c.registration.mu.Lock()
	config := c.config
	c.registration.mu.Unlock()
	return proto.CloneOf(config)
}

// Context returns a context that ends before the object can be granted to anyone else. Its
// [context.Cause] matches [ErrDrained], [ErrReleased], [ErrLeaseEnded], [ErrStopped], [ErrStaleToken] or [ErrClosed].
func (c *Claim) Context() context.Context {
	r := c.registration
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.ctx == nil {
		parent := r.work
		if c.cause != nil {
			parent = context.WithoutCancel(parent) // the claim's own cause came first
		}
		ctx, cancel := context.WithCancelCause(parent)
		c.ctx, c.cancel = &checkedContext{Context: ctx, check: r.lease.check}, cancel
		if c.cause != nil {
			cancel(c.cause)
		}
	}
	return c.ctx
}

// Update names the terms of a claim to change. Those that are nil stay as they are.
type Update struct {
	Config   *structpb.Struct
	Priority *int32
	Sticky   *bool
}

// Update changes the claim's terms and keeps its token. A policy's claim gets [ErrPolicyOwned].
func (c *Claim) Update(ctx context.Context, update Update) error {
	config, err := copyConfig(update.Config)
	if err != nil {
		return err
	}
	r := c.registration
	request := &tenurev1.UpdateClaimRequest{
		MemberUid: r.uid, Object: c.Object().Proto(), Token: c.token, Config: config, Priority: update.Priority, Sticky: update.Sticky,
	}
	held := c.Context()
	bounded, cancel := within(ctx, held)
	defer cancel()
	for backoff := (retry.Backoff{Max: time.Second}); bounded.Err() == nil; backoff.Wait(bounded) {
		if reply, err := r.client.claims.UpdateClaim(bounded, request); !retry.Unanswered(err) {
			return c.updated(reply.GetClaim(), translate(ctx, err))
		}
	}
	if held.Err() != nil {
		return context.Cause(held)
	}
	return ctx.Err()
}

func (c *Claim) updated(claim *tenurev1.Claim, err error) error {
	r := c.registration
	r.noteFailure(err)
	shareConfig(claim)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		c.setTerms(claim)
	} else if errors.Is(err, ErrStaleToken) && c.cause == nil {
		c.end(err)
		r.settle(c.slot)
	}
	return err
}

// setTerms needs a claim that has been through shareConfig, and the registration's lock.
func (c *Claim) setTerms(claim *tenurev1.Claim) {
	if claim.GetConfig() != c.config && c.cause == nil {
		c.edition++
		c.registration.noteHold(c.slot.key)
	}
	c.source, c.config, c.policy = cmp.Or(claim.GetSource(), c.source), claim.GetConfig(), api.PolicyNameFromProto(claim.GetPolicy())
}

// direct needs the registration's lock. A direct claim never becomes a policy's while its grant lasts.
func (c *Claim) direct() bool { return c.policy == PolicyName{} }

// answers reports whether the server's reply to the holder's acquire would be this claim as it is.
func (c *Claim) answers(w *want) bool {
	source := w.item.GetSource()
	return (source == "" || source == c.source) && (c.direct() || !w.item.GetPreempt())
}

// end takes a live claim out of its slot and ends its context. It needs the registration's lock.
func (c *Claim) end(cause error) {
	if err := c.registration.err(); err != nil {
		cause = err
	}
	c.cause = cause
	c.slot.claim, c.slot.spent = nil, max(c.slot.spent, c.token)
	if c.cancel != nil {
		c.cancel(cause)
	}
	c.registration.noteHold(c.slot.key)
}
