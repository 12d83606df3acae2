package servercmd

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// gcHeadroom is the least garbage that may gather between two collections. By default that is
// as much as the live heap, so a busy server with few claims would collect many times a second.
const gcHeadroom = 96 << 20

// paceGC keeps that headroom until ctx ends, unless the user has tuned the collector.
func paceGC(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	const leastHeap = 8 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for current := 100; ; {
		metrics.Read(live)
		if percent := max(100, int(100*gcHeadroom/max(live[0].Value.Uint64(), leastHeap))); percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(100 * time.Millisecond):
		}
	}
}
