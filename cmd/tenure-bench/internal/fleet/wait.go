package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// patience bounds every wait. Only a fleet that does not recover uses it up.
const patience = 3 * time.Minute

// retry repeats a quick call until it works. A call to a process that is starting or frozen may hang, so each has a timeout.
func retry(ctx context.Context, what string, try func(context.Context) error) error {
	return retryWithin(ctx, 5*time.Second, what, try)
}

// retryWithin is [retry] with another timeout for each call.
func retryWithin(ctx context.Context, timeout time.Duration, what string, try func(context.Context) error) error {
	var last error
	if err := rig.Poll(ctx, patience, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		last = try(ctx)
		return last == nil, nil
	}); err != nil {
		return fmt.Errorf("wait until %s: %w", what, errors.Join(err, last))
	}
	return nil
}

// drive makes count numbered calls, a few at a time.
func drive(ctx context.Context, count int, call func(ctx context.Context, n int) error) error {
	_, _, err := rig.Drive(ctx, callers, rig.Times(count), func(ctx context.Context, n int) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return call(ctx, n)
	})
	return err
}
