package keeper

import (
	"time"

	"golang.org/x/time/rate"
)

const (
	// gatherInterval is the longest that a heartbeat waits for others.
	gatherInterval = 50 * time.Millisecond
	// Up to this rate, and in bursts of this size, heartbeats do not wait.
	promptPerSecond = 10
	promptBurst     = 100
)

func newPromptHeartbeats() *rate.Limiter { return rate.NewLimiter(promptPerSecond, promptBurst) }

// GatherDelay counts a heartbeat, and returns how long it should wait for others: 0, unless there are many.
// They then share one question to etcd. A question for each would cost several times as much as the rest of a heartbeat.
func (k *Keeper) GatherDelay() time.Duration {
	if k.prompt.Allow() {
		return 0
	}
	return gatherInterval
}
