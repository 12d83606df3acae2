package runcmd

import (
	"context"
	"os"
	"sync"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/supervise"
)

// untilSignal returns a context that the first signal ends, unless that is only a notice. So does stop,
// which leaves later signals in the channel. If one came, stop gives the exit code of a process that it ended.
func untilSignal(ctx context.Context, signals <-chan os.Signal) (_ context.Context, stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() {
		defer cancel()
		result <- awaitSignal(ctx, signals)
	}()
	return ctx, sync.OnceValue(func() error {
		cancel()
		return <-result
	})
}

func awaitSignal(ctx context.Context, signals <-chan os.Signal) error {
	for {
		select {
		case sig := <-signals:
			if !supervise.IsNotice(sig) {
				return command.ExitError(supervise.SignalCode(sig))
			}
		case <-ctx.Done():
			return nil
		}
	}
}
