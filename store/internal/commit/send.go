package commit

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/keys"
)

const (
	commitTimeout = 5 * time.Second
	// catchUpTimeout bounds the wait for the mirror after a commit. The wait lets a
	// caller's next decision see its last write, and slows writers that outrun the watch.
	catchUpTimeout = 200 * time.Millisecond
)

// send commits a group, and returns a result for each of its requests. It tries one
// flat transaction, which is the fastest form. If a guard fails, it tries again with
// a nested transaction for each request, so that only the stale ones fail.
func (c *Committer) send(ctx context.Context, g *group) []Result {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	flat := newTxnBuilder(c.Keyspace.Prefix, len(g.guards), g.writes, g.bytes)
	for key, revision := range g.guards {
		flat.guard(keys.Version{Key: key, Revision: revision})
	}
	for _, r := range g.requests {
		flat.write(r.Txn.Writes)
	}
	if len(flat.Success) > etcd.MaxTxnOps {
		flat.nestWrites()
	}

	c.Gauge.Wrote(g.bytes)
	results := make([]Result, len(g.requests))
	resp, err := c.Keyspace.Txn(ctx, flat.TxnRequest)
	if err == nil && !resp.Succeeded && len(results) > 1 {
		c.sendNested(ctx, g.requests, results)
	} else {
		for i := range results {
			results[i] = resultOf(resp, resp.GetSucceeded(), err)
		}
	}
	if errors.Is(results[0].Err, etcd.ErrFull) {
		c.Gauge.NoteFull()
	}
	return results
}

// catchUp waits for the mirror to reach a group's last result. The results stand even if the wait times out.
func (c *Committer) catchUp(ctx context.Context, result Result, hadPuts bool) {
	if result.Revision == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	c.AwaitMirror(ctx, result.Revision, result.Err == nil && hadPuts)
}

// sendNested gives each request a transaction of its own, inside as few outer ones as etcd allows.
func (c *Committer) sendNested(ctx context.Context, requests []*Request, results []Result) {
	for len(requests) > 0 {
		nested := make([]*etcdserverpb.RequestOp, nestable(requests))
		for i := range nested {
			txn := requests[i].Txn
			inner := newTxnBuilder(c.Keyspace.Prefix, len(txn.Guards), len(txn.Writes), 0)
			for _, g := range txn.Guards {
				inner.guard(g)
			}
			inner.write(txn.Writes)
			nested[i] = backend.Nest(inner.TxnRequest)
		}
		resp, err := c.Keyspace.Txn(ctx, backend.Do(nested...))
		for i := range nested {
			results[i] = resultOf(resp, err == nil && resp.Responses[i].GetResponseTxn().GetSucceeded(), err)
		}
		requests = requests[len(nested):]
		results = results[len(nested):]
	}
}

// nestable returns how many of the first requests fit in one outer transaction, which is at least
// one. The outer operations and those of the largest inner transaction share etcd's limit.
func nestable(requests []*Request) int {
	widest := 0
	for i, r := range requests {
		widest = max(widest, len(r.Txn.Guards), len(r.Txn.Writes))
		if i > 0 && i+1+widest > etcd.MaxTxnOps {
			return i
		}
	}
	return len(requests)
}

func resultOf(resp *etcdserverpb.TxnResponse, succeeded bool, err error) Result {
	switch {
	case err != nil:
		return Result{Err: etcd.Classify(err)}
	case !succeeded:
		return Result{Revision: resp.Header.Revision, Err: etcd.ErrConflict}
	default:
		return Result{Revision: resp.Header.Revision}
	}
}
