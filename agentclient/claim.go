package agentclient

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Claim is one grant of an object to a member. Once it has ended, it never comes back.
type Claim struct {
	tracker *tracker
	hold    *holds.Hold

	// The tracker's lock guards the rest.
	cause     error           // why it ended, unless that was with the registration
	ctx       context.Context // made on first use, since most claims of a large batch never need one
	cancel    context.CancelCauseFunc
	borrowers int32 // calls of the library that use ctx now
	shared    bool  // Context has returned ctx, so it must last
}

// claimOf returns the Claim by which users know a hold, or nil for no hold. The tracker
// makes it when the hold begins, and it never changes, so this needs no lock.
func claimOf(hold *holds.Hold) *Claim {
	if hold == nil {
		return nil
	}
	claim, _ := hold.Handle.(*Claim)
	return claim
}

// Object returns the object, as it was written in the call that acquired it. For a slot, its Slot is set.
func (c *Claim) Object() Object { return c.hold.Object() }

// Token returns the fencing token, which is greater than that of every earlier grant of the object.
func (c *Claim) Token() int64 { return c.hold.Token() }

// Policy returns the policy that owns the object. It is the zero value for a direct claim.
func (c *Claim) Policy() PolicyName {
	c.tracker.mu.Lock()
	defer c.tracker.mu.Unlock()
	return c.hold.Policy()
}

// Config returns a copy of the applied config, or nil if there is none. A policy can change
// it while the claim lasts, which [Member.WatchHolds] tells of.
func (c *Claim) Config() *structpb.Struct {
	c.tracker.mu.Lock()
	config := c.hold.Config()
	c.tracker.mu.Unlock()
	return proto.CloneOf(config)
}

// Context returns a context that ends before the object can be granted to anyone else. Its
// [context.Cause] matches [ErrDrained], [ErrReleased], [ErrLeaseEnded], [ErrStopped], [ErrStaleToken] or [ErrClosed].
func (c *Claim) Context() context.Context {
	c.tracker.mu.Lock()
	defer c.tracker.mu.Unlock()
	c.shared = true
	return c.context()
}

// Err returns nil while the claim lasts, and then the cause of its context. Unlike that, it costs no memory.
func (c *Claim) Err() error {
	c.tracker.mu.Lock()
	defer c.tracker.mu.Unlock()
	switch {
	case c.ctx != nil && c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case c.cause != nil:
		return c.cause
	default:
		return c.tracker.err()
	}
}

// context needs the tracker's lock.
func (c *Claim) context() context.Context {
	t := c.tracker
	switch {
	case c.ctx != nil:
	case c.cause == nil:
		c.ctx, c.cancel = t.lease.child(t.work)
	default:
		c.ctx, c.cancel = t.lease.child(context.WithoutCancel(t.work)) // The claim's own cause came first.
		c.cancel(c.cause)
	}
	return c.ctx
}

// within returns a child of ctx that also ends with the claim. A context is the largest
// part of a hold's memory, so one that only such calls have used is dropped when they end.
func (c *Claim) within(ctx context.Context) (context.Context, context.CancelFunc) {
	t := c.tracker
	t.mu.Lock()
	c.borrowers++
	held := c.context()
	t.mu.Unlock()
	bounded, cancel := within(ctx, held)
	return bounded, func() {
		cancel()
		t.mu.Lock()
		defer t.mu.Unlock()
		c.borrowers--
		if c.borrowers == 0 && !c.shared && held.Err() == nil {
			c.cancel(nil)
			c.ctx, c.cancel = nil, nil
		}
	}
}

// SafeUntil returns the time by which work on the object must have stopped, as far as the member
// knows. Heartbeats move it later, so ask again when it comes near. It is the zero time once the
// claim has been released or its lease has ended.
//
// While the claim is held, it is when [Claim.Context] would end for want of heartbeats. During a
// drain it goes on moving, but stays short of the moment when the drain can time out.
// It is counted on this process's monotonic clock, so no offset between clocks affects it.
func (c *Claim) SafeUntil() time.Time {
	t := c.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lease.check()
	switch {
	case t.lease.ctx.Err() != nil:
		return time.Time{}
	case c.cause == nil:
		return t.lease.endTime()
	default:
		return c.hold.DrainEnd()
	}
}

// Update names the terms of a claim to change. Those that are nil stay as they are.
type Update struct {
	Config     *structpb.Struct
	Priority   *int32
	Sticky     *bool
	ShardKey   *string // empty removes it; the claim drains if it then belongs with another member
	Weight     *int32
	ReserveFor *time.Duration // 0 removes the limit, and any other makes the claim sticky
}

// Update changes the claim's terms and keeps its token. Of a policy's claim it can
// change only the shard key and the weight, and otherwise returns [ErrPolicyOwned].
func (c *Claim) Update(ctx context.Context, update Update) error {
	config, err := copyConfig(update.Config)
	if err != nil {
		return err
	}
	conn := c.tracker.memberConn
	request := &tenurev1.UpdateClaimRequest{
		MemberUid: conn.uid, Object: c.Object().Proto(), Token: c.Token(), Config: config, Priority: update.Priority, Sticky: update.Sticky,
		ShardKey: update.ShardKey, Weight: update.Weight,
	}
	if update.ReserveFor != nil {
		request.ReserveFor = durationpb.New(*update.ReserveFor)
	}
	if err := api.ValidateText("shardKey", request.GetShardKey(), api.MaxShardKeyBytes); err != nil {
		return err
	}
	bounded, cancel := c.within(ctx)
	defer cancel()
	backoff := retry.Backoff{Max: time.Second}
	for bounded.Err() == nil {
		reply, err := conn.client.claims.UpdateClaim(bounded, request)
		if !retry.Unanswered(err) {
			return c.updated(reply.GetClaim(), translate(ctx, err))
		}
		backoff.Wait(bounded)
	}
	return cmp.Or(c.Err(), ctx.Err())
}

func (c *Claim) updated(claim *tenurev1.Claim, err error) error {
	c.tracker.lease.endIfFatal(err)
	if err == nil {
		shareConfig(claim)
		c.tracker.apply(&holds.UpdateAnswered{Hold: c.hold, Claim: claim})
	} else if errors.Is(err, ErrStaleToken) {
		c.tracker.apply(&holds.TokenRefused{Hold: c.hold, Refusal: err})
	}
	return err
}

// end ends the claim's context. It needs the tracker's lock.
func (c *Claim) end(cause error) {
	c.cause = cause
	if c.cancel != nil {
		c.cancel(cause)
	}
}
