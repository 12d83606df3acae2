package etcd

import (
	"context"
	"errors"
	"time"

	"github.com/tenure-cp/tenure/store/internal/wait"
)

const (
	// RetryPause is the wait between two tries at an etcd that failed.
	RetryPause = 50 * time.Millisecond

	firstTryTimeout = 500 * time.Millisecond
	maxTryTimeout   = 3 * time.Second
)

// Retry repeats a call that is safe to repeat until etcd answers or ctx ends, and classifies its
// error. The first try is short, because it may have gone to a frozen etcd member, and the next
// goes to another. Later ones are longer, in case etcd is only slow.
func Retry(ctx context.Context, call func(context.Context) error) error {
	timeout := firstTryTimeout
	for {
		try, cancel := context.WithTimeout(ctx, timeout)
		err := Classify(call(try))
		cancel()
		if !errors.Is(err, ErrUnavailable) || !wait.Sleep(ctx, RetryPause) {
			return err
		}
		timeout = min(timeout+timeout/2, maxTryTimeout)
	}
}
