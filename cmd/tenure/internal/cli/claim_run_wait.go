package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/supervise"
)

// retryPause is the least time between two tries of a waiting run.
const retryPause = 200 * time.Millisecond

// runWait spends a run's --wait on failures that can pass. The server itself waits for an object's
// owner, and the member for its name and for a server that it has reached before.
type runWait struct {
	conn  *connection
	until time.Time
	told  api.Reason // what the user last heard that the run waits for
}

// retry calls try until it succeeds, fails for good, or the wait is over.
func (w *runWait) retry(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil || !w.pause(ctx, err) {
			return err
		}
	}
}

// pause rests after a failure, and reports whether to try again.
func (w *runWait) pause(ctx context.Context, err error) bool {
	failure, ok := errors.AsType[*api.Error](err)
	if !ok || time.Until(w.until) <= 0 || !w.canPass(ctx, failure) {
		return false
	}
	if failure.Reason != w.told {
		w.told = failure.Reason
		note(w.conn.cmd, "waiting up to %s: %v", time.Until(w.until).Round(time.Second), w.conn.explain(err))
	}
	rest := max(failure.RetryAfter, retryPause) + rand.N(retryPause)
	select {
	case <-time.After(min(rest, time.Until(w.until))):
		return true
	case <-ctx.Done():
		return false
	}
}

func (w *runWait) canPass(ctx context.Context, failure *api.Error) bool {
	switch failure.Reason {
	case api.ReasonMemberPaused, api.ReasonRateLimited, api.ReasonQuotaExceeded, api.ReasonStoreFull:
		return true
	case api.ReasonStoreUnavailable:
		return !w.tlsMismatch(ctx)
	default:
		return false
	}
}

// tlsMismatch reports whether the latest call reached a server, and the two ends disagree about TLS.
func (w *runWait) tlsMismatch(ctx context.Context) bool {
	failure := w.conn.unanswered.Load().Message()
	if w.conn.adviceOnTLS(failure) == "" {
		return false
	}
	if strings.Contains(failure, "tls: ") {
		return true
	}
	// A server with TLS hangs up on a client without it, but so does a proxy whose server is down.
	ctx, cancel := context.WithTimeout(ctx, w.conn.timeout)
	defer cancel()
	return slices.ContainsFunc(w.conn.endpoints, func(endpoint string) bool { return speaksTLS(ctx, endpoint) })
}

func speaksTLS(ctx context.Context, endpoint string) bool {
	conn, err := new(tls.Dialer).DialContext(ctx, "tcp", endpoint)
	if err == nil {
		_ = conn.Close()
		return true
	}
	_, showedCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	return showedCertificate
}

// awaitActive returns once the member is active or the wait is over. The next acquire finds out which.
func (w *runWait) awaitActive(ctx context.Context, member *agentclient.Member) {
	ctx, cancel := context.WithDeadline(ctx, w.until)
	defer cancel()
	_ = member.WhileActive(ctx, func(context.Context, int64) error { return nil })
}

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
				return exitError(supervise.SignalCode(sig))
			}
		case <-ctx.Done():
			return nil
		}
	}
}
