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

// Gather holds a heartbeat back until others go with it, if there are many. They then share one question to etcd.
// A fleet's heartbeats come one by one, and a question for each would cost several times as much as the rest of them.
func (k *Keeper) Gather() {
	if !k.prompt.Allow() {
		time.Sleep(gatherInterval - time.Duration(time.Now().UnixNano())%gatherInterval)
	}
}
