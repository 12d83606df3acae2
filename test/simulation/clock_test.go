//go:build simulation

package simulation

import (
	"sync/atomic"
	"time"

	"github.com/tenure-cp/tenure/test/internal/check"
)

// clock tells the checks the time. Much happens in one instant of virtual time, so each reading
// is at least a nanosecond after the one before. That puts all that is recorded in its true order.
type clock struct {
	origin time.Time
	last   atomic.Int64
}

func (c *clock) now() check.Instant {
	for {
		last := c.last.Load()
		next := max(last+1, int64(time.Since(c.origin)))
		if c.last.CompareAndSwap(last, next) {
			return check.Instant(next)
		}
	}
}
