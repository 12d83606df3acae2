package watch

import "time"

const (
	// keepaliveInterval keeps the promise of a message every 5 s, with room for delay.
	keepaliveInterval = 3 * time.Second
	// A quiet watch wakes this often, and keeps its promise of a message every 30 s at each third waking.
	quietInterval = 9 * time.Second
	// maxCursorLag is how many changes may pass before a quiet watch gets a new cursor early. To resume, it must go through them all.
	maxCursorLag = 1000
)

// keepalive says when a watch with no events sends a message all the same. Its zero value has sent none.
type keepalive struct {
	quiet    bool
	lastSent time.Time
}

// interval is how often the watch wakes by itself.
func (k *keepalive) interval() time.Duration {
	if k.quiet {
		return quietInterval
	}
	return keepaliveInterval
}

// due reports whether to send a message. cursorLag is how many changes have passed since the last.
func (k *keepalive) due(cursorLag int64) bool {
	if k.quiet && cursorLag < maxCursorLag {
		return time.Since(k.lastSent) >= 3*quietInterval
	}
	return time.Since(k.lastSent) >= k.interval()
}

// untilCheck returns how long to wait before asking again.
func (k *keepalive) untilCheck() time.Duration {
	return k.interval() - time.Since(k.lastSent)%k.interval()
}
