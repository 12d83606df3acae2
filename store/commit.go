package store

import (
	"context"
	"time"

	"github.com/tenure-cp/tenure/store/internal/commit"
	"github.com/tenure-cp/tenure/store/internal/etcd"
)

// Result is what came of committing a [Tx].
type Result struct {
	Revision int64 // of its writes
	Err      error
}

// Commit commits each transaction by itself: one that fails affects no other. Those
// that are waiting at the same time travel to etcd together, and a lone one leaves at once.
func (s *Store) Commit(ctx context.Context, txs ...*Tx) []Result {
	if len(txs) == 0 {
		return nil
	}
	requests := make([]commit.Request, len(txs))
	for i, tx := range txs {
		requests[i].Txn = &tx.txn
	}
	s.committer.Commit(ctx, requests)
	results := make([]Result, len(txs))
	for i := range requests {
		results[i] = Result(requests[i].Result(ctx))
	}
	return results
}

// isStale reports whether the mirror shows already that a transaction would fail.
func (s *Store) isStale(txn *commit.Txn) bool {
	latest := s.mirror.Latest()
	return latest != nil && latest.outdates(txn)
}

// awaitCommit waits for the mirror to reach the revision of a commit. If an event is sure to
// come, it waits longer before it asks etcd for its progress, which would only make work for a busy etcd.
func (s *Store) awaitCommit(ctx context.Context, revision int64, eventComing bool) {
	if eventComing {
		_, _ = s.mirror.AwaitAskingAfter(ctx, revision, etcd.RetryPause)
	} else {
		_, _ = s.mirror.Await(ctx, revision)
	}
}

// Group is what came of the transactions that travelled to etcd together.
type Group struct {
	Committed  int
	Conflicted int // something that they read had changed
	Failed     int // and may have committed
	Took       time.Duration
}

// ObserveGroups has fn called after each group. Call it before [Store.Run]. fn must not block.
func (s *Store) ObserveGroups(fn func(Group)) {
	s.committer.Observe = nil
	if fn != nil {
		s.committer.Observe = func(outcome commit.Outcome) { fn(Group(outcome)) }
	}
}
