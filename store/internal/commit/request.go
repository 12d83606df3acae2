package commit

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tenure-cp/tenure/store/internal/etcd"
)

// Result is what came of a transaction.
type Result struct {
	Revision int64 // etcd's, if it answered
	Err      error
}

// Request is one transaction on its way through a [Committer].
type Request struct {
	Txn *Txn

	call     *call
	deferred bool // it has waited for another's write to one of its keys
	result   Result
	finished atomic.Bool // set after result, since a caller that gives up reads both while a sender is at work
}

// call is one call of [Committer.Commit].
type call struct {
	abandoned  <-chan struct{}
	unfinished atomic.Int64
	done       chan struct{}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (r *Request) finish(result Result) {
	r.result = result
	r.finished.Store(true)
	if r.call.unfinished.Add(-1) == 0 {
		close(r.call.done)
	}
}

// Result returns what came of the request, once [Committer.Commit] has returned. ctx is the one which that call got.
func (r *Request) Result(ctx context.Context) Result {
	if !r.finished.Load() {
		return Result{Err: etcd.Classify(ctx.Err())}
	}
	return r.result
}

// Outcome counts the results of one group.
type Outcome struct {
	Committed  int
	Conflicted int
	Failed     int
	Took       time.Duration
}

func outcomeOf(results []Result, took time.Duration) Outcome {
	outcome := Outcome{Took: took}
	for _, result := range results {
		switch {
		case result.Err == nil:
			outcome.Committed++
		case errors.Is(result.Err, etcd.ErrConflict):
			outcome.Conflicted++
		default:
			outcome.Failed++
		}
	}
	return outcome
}
