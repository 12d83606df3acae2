package keeper

import (
	"sync"
	"time"
)

// confirmedFor is how long the clock runs on after etcd has last answered.
const confirmedFor = time.Second

// clock counts the time in which this replica could have answered heartbeats. It stands still while the replica
// has lost etcd, or is itself stalled. It never runs faster than the monotonic clock, so it can only make leases longer.
type clock struct {
	mu        sync.Mutex
	counted   time.Duration // up to confirmed
	confirmed time.Time
}

// confirm notes that etcd has just answered.
func (c *clock) confirm() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	gap := now.Sub(c.confirmed)
	if gap > confirmedFor {
		gap = tick // It was an outage from its start, so the clock goes back. A short TTL has no second to spare.
	}
	c.counted += gap
	c.confirmed = now
}

func (c *clock) now() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counted + min(time.Since(c.confirmed), confirmedFor)
}
