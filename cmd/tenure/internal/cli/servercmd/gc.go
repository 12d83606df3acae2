package servercmd

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// gcHeadroom returns how much garbage may gather between two collections. By default that is as much as the live heap.
// So a busy server with few claims would collect many times a second, and one with many would take twice their memory.
func gcHeadroom(live uint64) uint64 {
	const least, ample = 96 << 20, 160 << 20
	return max(least, min(live, ample), live/3)
}

// paceGC keeps that headroom until ctx ends, unless the user has tuned the collector.
func paceGC(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	const leastHeap = 8 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for current := 100; ; {
		metrics.Read(live)
		heap := max(live[0].Value.Uint64(), leastHeap)
		if percent := int(100 * gcHeadroom(heap) / heap); percent != current {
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
