package command

import (
	"context"
	"errors"
	"iter"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
)

// pollInterval paces a watch of what the API can only read.
const pollInterval = time.Second

// Poll calls read until ctx ends. Once it has worked, it reports an outage and keeps trying.
func (c *Connection) Poll(ctx context.Context, read func() error) error {
	for first := true; ; first = false {
		switch err := read(); {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			c.outage.end()
		case first || !errors.Is(err, agentclient.ErrUnavailable) && !errors.Is(err, agentclient.ErrRateLimited):
			return err
		default:
			cause := err.Error()
			if last := c.unanswered.Load(); last != nil {
				cause = rootCause(last)
			}
			c.outage.begin(cause)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pollInterval):
		}
	}
}

// PolledEvents makes a watch out of the differences between one list and the next.
func PolledEvents[T proto.Message, K comparable](conn *Connection, key func(T) K, list func(context.Context) iter.Seq2[T, error]) EventSource[T] {
	return func(ctx context.Context, show ShowEvent[T]) error {
		var before []T
		return conn.Poll(ctx, func() error {
			now, err := Collect(list(ctx))
			if err != nil {
				return err
			}
			err = showDifferences(before, now, key, show)
			before = now
			return err
		})
	}
}

func showDifferences[T proto.Message, K comparable](before, now []T, key func(T) K, show ShowEvent[T]) error {
	unmatched := make(map[K]T, len(before))
	for _, item := range before {
		unmatched[key(item)] = item
	}
	for _, item := range now {
		old, known := unmatched[key(item)]
		delete(unmatched, key(item))
		if !known || !proto.Equal(old, item) {
			if err := show(agentclient.Changed, item); err != nil {
				return err
			}
		}
	}
	for _, item := range before {
		if _, gone := unmatched[key(item)]; gone {
			if err := show(agentclient.Removed, item); err != nil {
				return err
			}
		}
	}
	var none T
	return show(agentclient.Synced, none)
}

// PrintOrFollow prints a resource or, with watch, each change of it. It must exist at first, and may then come and go.
func PrintOrFollow[T proto.Message](conn *Connection, watch bool, format output.Format, view output.View[T], get func(context.Context) (T, error)) error {
	item, err := get(conn.cmd.Context())
	if err != nil {
		return err
	}
	if !watch {
		return output.NewPrinter(conn.cmd.OutOrStdout(), format, view).One(item)
	}
	return PrintWatch(conn.cmd, format, view, PolledEvents(conn, view.Name, func(ctx context.Context) iter.Seq2[T, error] {
		return func(yield func(T, error) bool) {
			if item, err := get(ctx); !errors.Is(err, agentclient.ErrNotFound) {
				yield(item, err)
			}
		}
	}))
}
