package holds

import (
	"slices"
	"time"
)

// countdown is the time that a drained hold's work has left.
//
// A heartbeat counts only once the member has acted on the drains and the pause that it announced.
// So the server began this drain after the member sent the last heartbeat that had counted by then, and
// the countdown starts there. Each later heartbeat gives two bounds. What it announces ends the hold no
// sooner than its drain timeout after that start. Whatever begins afterwards, such as a pause with
// a shorter timeout, takes at least a TTL, and so outlasts the lease that the heartbeat renewed.
type countdown struct {
	start, end time.Time
}

// LessMargin leaves a tenth of a time that the server counts, for clocks that run at different rates and for work to stop.
func LessMargin(d time.Duration) time.Duration { return d - d/10 }

// DrainEnd returns when the work under a drained hold must have stopped. It is
// the zero time if the hold has not drained, or once its release has been sent.
func (h *Hold) DrainEnd() time.Time {
	if !h.finishing() {
		return time.Time{}
	}
	return h.countdown.end
}

// finishing reports whether the hold has drained, and the member still keeps it for its work.
func (h *Hold) finishing() bool {
	return h.countdown != nil && (h.release == nil || h.release == h.slot.deferred)
}

func (b *heartbeats) startCountdown(h *Hold) {
	h.countdown = &countdown{start: b.renewed, end: b.leaseEnd()}
	b.finishing = append(b.finishing, h)
}

// extendCountdowns follows each renewal of the lease. A countdown that has run out stays so, since its
// drain may have timed out, and the heartbeat then speaks only of others.
func (b *heartbeats) extendCountdowns(timeout time.Duration, now time.Time) {
	b.finishing = slices.DeleteFunc(b.finishing, func(h *Hold) bool {
		return !h.finishing() || !now.Before(h.countdown.end)
	})
	for _, h := range b.finishing {
		h.countdown.extend(timeout, b.leaseEnd())
	}
}

func (c *countdown) extend(timeout time.Duration, leaseEnd time.Time) {
	end := c.start.Add(LessMargin(timeout))
	if leaseEnd.Before(end) {
		end = leaseEnd
	}
	if end.After(c.end) {
		c.end = end
	}
}
