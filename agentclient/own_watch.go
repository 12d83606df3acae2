package agentclient

import (
	"context"
	"time"

	"github.com/tenure-cp/tenure/agentclient/internal/retry"
)

// maxWatchPause is how long a broken watch waits for a heartbeat before it asks for one. With the default TTL, it never has to.
const maxWatchPause = 5 * time.Second

// ownWatch returns the options of a member's watch of itself. It can be quiet, since
// heartbeats notice both a dead server and a watch that hides a drain.
func (t *tracker) ownWatch() watchOptions {
	return watchOptions{quiet: true, withMember: true, beforeReopen: t.letHeartbeatGoFirst}
}

// letHeartbeatGoFirst waits until a heartbeat has been answered, if the server was busy at the last one.
//
// When a replica stops, all of its members' watches break at once. Opening them again would keep the heartbeats
// waiting, which would then time out and move the members once more. Heartbeats are spread out, so this spreads the watches.
func (t *tracker) letHeartbeatGoFirst(ctx context.Context) {
	t.mu.Lock()
	wait := t.busy && !t.machine.HeartbeatAwaitsWatch()
	answered := t.answered.next()
	t.mu.Unlock()
	if !wait {
		return
	}
	ask := time.AfterFunc(retry.Jitter(maxWatchPause), t.requestHeartbeat)
	defer ask.Stop()
	awaitClosed(ctx, answered)
}
