package workload

import (
	"context"
	"time"
)

// Sleep reports false if ctx ended before d had passed.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Retry repeats try until it succeeds, and returns its last error if that takes over a minute.
func Retry(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := try(attempt)
		cancel()
		if err == nil || !Sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
}

func errOf[T any](_ T, err error) error { return err }
