package agentclient

import (
	"context"
	"log/slog"
	"time"

	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// callTimeout keeps a call that is never answered from taking up a sender for good.
const callTimeout = 30 * time.Second

// memberConn is what it takes to call the server as one registered member. Its fields never change.
type memberConn struct {
	client *Client
	log    *slog.Logger
	agent  string
	uid    string
	lease  *lease
}

// newMemberConn starts from the reply to a Register call, and the time at which that was sent.
func newMemberConn(ctx context.Context, client *Client, log *slog.Logger, agent string, granted *tenurev1.Member, sent time.Time) *memberConn {
	return &memberConn{
		client: client,
		log:    log.With("member", granted.GetName(), "uid", granted.GetUid()),
		agent:  agent,
		uid:    granted.GetUid(),
		lease:  newLease(context.WithoutCancel(ctx), granted.GetTtl().AsDuration(), client.clockRate, sent),
	}
}

// retryUntilAnswered repeats a call until it has a verdict or the lease ends.
func (c *memberConn) retryUntilAnswered(call func(context.Context) error) error {
	backoff := retry.Backoff{Max: time.Second}
	for {
		ctx, cancel := context.WithTimeout(c.lease.ctx, callTimeout)
		err := call(ctx)
		cancel()
		c.lease.endIfFatal(err)
		if !retry.Transient(err) || !backoff.Wait(c.lease.ctx) {
			return translate(c.lease.ctx, err)
		}
	}
}

// waitAfterRefusedWatch paces a watch that has ended, unless that was because ctx did.
// The member stays safe without its watches, since its heartbeats then cease to count.
func (c *memberConn) waitAfterRefusedWatch(ctx context.Context, err error) {
	c.lease.endIfFatal(err)
	if ctx.Err() == nil {
		c.log.ErrorContext(ctx, "the member cannot watch itself; trying again", "error", err)
		retry.Sleep(ctx, retry.Jitter(time.Second))
	}
}
