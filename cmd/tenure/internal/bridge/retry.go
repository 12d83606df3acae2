package bridge

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	firstPause   = 250 * time.Millisecond
	longestPause = 5 * time.Second
	// steadyRun is how long a job must last for its next failure to count as a first one.
	steadyRun = time.Minute
)

// keepRunning calls a job again and again until ctx ends, and shows how it fails.
func (b *Bridge) keepRunning(ctx context.Context, job Task) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := job.Run(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			b.health.noteResult(job.Name, err)
		}
		// A try that got far before it failed, such as through a long list, is dear to repeat.
		if took := time.Since(began); took > steadyRun {
			pause = firstPause
		} else if err != nil && pause == longestPause {
			pause += 4 * took
		}
		if !sleep(ctx, wait.Jitter(pause, 0.25)) {
			return
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
