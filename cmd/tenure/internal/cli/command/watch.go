package command

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
)

// AddWatchFlag gives cmd the flag --watch.
func AddWatchFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().BoolP("watch", "w", false, "then print each change, until interrupted")
}

// ShowEvent takes one step of a watch. [agentclient.Synced] comes with no resource.
type ShowEvent[T proto.Message] func(agentclient.EventType, T) error

// EventSource calls show with each of a watch's events, until either fails.
type EventSource[T proto.Message] func(ctx context.Context, show ShowEvent[T]) error

// Where narrows a watch further than the server can.
func (events EventSource[T]) Where(keep func(T) bool) EventSource[T] {
	return func(ctx context.Context, show ShowEvent[T]) error {
		return events(ctx, func(kind agentclient.EventType, item T) error {
			if kind != agentclient.Synced && !keep(item) {
				return nil
			}
			return show(kind, item)
		})
	}
}

// PrintWatch prints events until the user interrupts it.
func PrintWatch[T proto.Message](cmd *cobra.Command, format output.Format, view output.View[T], events EventSource[T]) error {
	ctx, stop := UntilInterrupted(cmd.Context())
	defer stop()
	printer := output.NewPrinter(cmd.OutOrStdout(), format, view)

	synced := false // the first snapshot is printed as one, so that its columns line up
	err := events(ctx, func(kind agentclient.EventType, item T) error {
		if kind == agentclient.Synced {
			synced = true
			return printer.Flush()
		}
		if err := printer.Event(string(kind), item); err != nil {
			return err
		}
		if !synced {
			return nil
		}
		return printer.Flush()
	})
	if ctx.Err() != nil {
		return printer.Flush()
	}
	return err
}
