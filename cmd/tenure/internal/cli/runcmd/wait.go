package runcmd

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
)

// retryPause is the least time between two tries of a waiting run.
const retryPause = 200 * time.Millisecond

// runWait spends a run's --wait on temporary failures. The server itself waits for an object's
// owner, and the member for its name and for a server that it has reached before.
type runWait struct {
	cmd   *cobra.Command
	conn  *command.Connection
	until time.Time
	told  api.Reason // what the user last heard that the run waits for
}

// retry calls try until it succeeds, fails for good, or the wait is over.
func (w *runWait) retry(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil || !w.pauseToRetry(ctx, err) {
			return err
		}
	}
}

// pauseToRetry reports whether to try again after a failure. If so, it pauses first.
func (w *runWait) pauseToRetry(ctx context.Context, err error) bool {
	failure, ok := errors.AsType[*api.Error](err)
	if !ok || time.Until(w.until) <= 0 || !w.isTemporary(ctx, failure) {
		return false
	}
	w.sayWhy(err)
	pause := max(failure.RetryAfter, retryPause) + rand.N(retryPause)
	select {
	case <-time.After(min(pause, time.Until(w.until))):
		return true
	case <-ctx.Done():
		return false
	}
}

// sayWhy tells the user what the run waits for, unless that is what they heard last.
func (w *runWait) sayWhy(err error) {
	if reason := api.ReasonOf(err); reason != w.told {
		w.told = reason
		command.Note(w.cmd, "waiting up to %s: %v", time.Until(w.until).Round(time.Second), w.conn.Explain(err))
	}
}

// deadline is when the run gives up. A call that is sent at the end of the wait still gets its --timeout.
func (w *runWait) deadline() time.Time { return w.until.Add(w.conn.Timeout()) }

func (w *runWait) isTemporary(ctx context.Context, failure *api.Error) bool {
	switch failure.Reason {
	case api.ReasonMemberPaused, api.ReasonRateLimited, api.ReasonQuotaExceeded, api.ReasonStoreFull:
		return true
	case api.ReasonStoreUnavailable:
		return !w.conn.TLSMismatch(ctx)
	default:
		return false
	}
}

// awaitActive returns once the member is active or the wait is over. The next acquire finds out which.
func (w *runWait) awaitActive(ctx context.Context, member *agentclient.Member) {
	ctx, cancel := context.WithDeadline(ctx, w.until)
	defer cancel()
	_ = member.WhileActive(ctx, func(context.Context, int64) error { return nil })
}
