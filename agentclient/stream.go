package agentclient

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
)

// These allow for the server's message every 5 s, or every 30 s on a quiet watch, and for its being late.
const (
	maxSilence      = 8 * time.Second
	maxQuietSilence = 40 * time.Second
)

// outagePause is the longest that a watch or a heartbeat waits, beyond its backoff, after a server has said that it has no store.
const outagePause = 2 * time.Second

// opener starts one stream of a watch.
type opener[Message any] func(context.Context, grpc.ClientConnInterface) (grpc.ServerStreamingClient[Message], error)

// syncedMessage is a pointer to a watch's message.
type syncedMessage[Message any] interface {
	*Message
	GetSynced() bool
}

// watchOptions are how a member's own watch differs from a user's, which has the zero value.
type watchOptions struct {
	quiet, withMember bool                  // as in the request
	beforeReopen      func(context.Context) // unless nil, it is called after each fault, and may wait
	startOver         bool                  // after a fault, ask for a new snapshot instead of the changes
}

// keepStreaming opens one stream after another until ctx ends, the server refuses, or handle
// returns false, which gives nil. It calls expired if the server cannot resume from a cursor.
func keepStreaming[Message any, P syncedMessage[Message]](
	ctx context.Context, c *Client, open opener[Message], options watchOptions, handle func(P) bool, expired func(),
) error {
	backoff := retry.Backoff{Max: time.Second}
	for {
		opened := time.Now()
		served := false
		err := stream(ctx, c, open, options.quiet, func(message P) bool {
			served = true
			if message.GetSynced() {
				backoff.Reset()
			}
			return handle(message)
		})
		switch {
		case err == nil:
			return nil
		case ended(ctx) != nil:
			return ended(ctx)
		case api.ReasonOf(err) == api.ReasonCursorExpired:
			expired()
		case !retry.Transient(err) && !errors.Is(err, io.EOF):
			return translate(ctx, err)
		}
		c.log.get().WarnContext(ctx, "watch interrupted; resuming", "error", err)
		if !served && api.ReasonOf(err) == api.ReasonStoreUnavailable {
			// A server that has waited for its store in vain is in an outage. One that is stopping refuses at once.
			retry.Sleep(ctx, retry.Jitter(min(4*time.Since(opened), outagePause)))
		}
		if options.beforeReopen != nil {
			options.beforeReopen(ctx)
		}
		if !backoff.Wait(ctx) {
			return ctx.Err()
		}
	}
}

// stream reads one stream until it fails, falls silent, or handle returns false.
func stream[Message any, P syncedMessage[Message]](ctx context.Context, c *Client, open opener[Message], quiet bool, handle func(P) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	link := c.conn.Link()
	silence := time.AfterFunc(maxSilence, link.Leave)
	defer silence.Stop()
	messages, err := open(ctx, link)
	if status.Code(err) == codes.Internal {
		return api.Invalid("filter", "cannot be sent (%s); write it in UTF-8", status.Convert(err).Message())
	} else if err != nil {
		return err
	}
	for {
		message, err := messages.Recv()
		if err != nil {
			return err
		}
		silence.Stop() // a slow reader is not a silent server
		if !handle(message) {
			return nil
		}
		if quiet && P(message).GetSynced() {
			silence.Reset(maxQuietSilence)
		} else {
			silence.Reset(maxSilence)
		}
	}
}
