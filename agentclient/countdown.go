package agentclient

import (
	"slices"
	"time"
)

// SafeUntil returns the time by which work on the object must have stopped, as far as the member
// knows. Heartbeats move it later, so ask again when it comes near. It is the zero time once the
// claim has been released or its lease has ended.
//
// While the claim is held, it is when [Claim.Context] would end for want of heartbeats. During a
// drain it goes on moving, but stays short of the moment when the drain can time out.
// It is counted on this process's monotonic clock, so no offset between clocks affects it.
func (c *Claim) SafeUntil() time.Time {
	r := c.registration
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lease.check()
	switch {
	case r.lease.ctx.Err() != nil:
		return time.Time{}
	case c.cause == nil:
		return r.lease.endTime()
	case c.finishing():
		return c.countdown.end
	default:
		return time.Time{}
	}
}

// The rest of this file needs the registration's lock.

// countdown is the time that a drained claim's work has left.
//
// A heartbeat counts only once the member has acted on the drains and the pause that it announced.
// So this drain began after the last one that had counted before it was sent, which is where the
// countdown starts. Each later heartbeat gives two bounds. What it announces ends the hold no
// sooner than its drain timeout after that start. Whatever begins afterwards, such as a pause with
// a shorter timeout, takes at least a TTL, and so outlasts the lease that the heartbeat renewed.
type countdown struct {
	start, end time.Time
}

func (c *Claim) startCountdown() {
	r := c.registration
	c.countdown = &countdown{start: r.lease.renewTime(), end: r.lease.endTime()}
	r.countdowns = append(r.countdowns, c)
}

// finishing reports whether the claim has drained, and the member still keeps the hold for its work.
func (c *Claim) finishing() bool {
	return c.countdown != nil && (c.release == nil || c.release == c.slot.deferred)
}

// extendDrains follows each renewal of the lease. A countdown that has run out stays so, since its
// drain may have timed out, and the heartbeat then speaks only of others.
func (r *registration) extendDrains(timeout time.Duration) {
	now := time.Now()
	r.countdowns = slices.DeleteFunc(r.countdowns, func(c *Claim) bool {
		return !c.finishing() || !now.Before(c.countdown.end)
	})
	for _, c := range r.countdowns {
		c.countdown.extend(timeout, r.lease.endTime())
	}
}

func (d *countdown) extend(timeout time.Duration, leaseEnd time.Time) {
	end := d.start.Add(lessMargin(timeout))
	if leaseEnd.Before(end) {
		end = leaseEnd
	}
	if end.After(d.end) {
		d.end = end
	}
}
