package runcmd

import (
	"context"
	"os"
	"sync"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/supervise"
)

// untilSignal returns a context that ends at the first signal, or when stop is called. Signals such as
// SIGWINCH, which end no process, do not count. After stop, signals stay in the channel for the command.
// If a signal ended the context, stop returns an error with the exit code that a shell would give.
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
			if !supervise.IsInformational(sig) {
				return command.ExitError(supervise.SignalCode(sig))
			}
		case <-ctx.Done():
			return nil
		}
	}
}
