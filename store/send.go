package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure-cp/tenure/store/internal/backend"
)

const (
	commitTimeout = 5 * time.Second
	// catchUpTimeout bounds the wait for the mirror after a commit. The wait lets a
	// caller's next decision see its last write, and slows writers that outrun the watch.
	catchUpTimeout = 200 * time.Millisecond
)

// send commits a group, and returns a result for each of its requests. It tries one
// flat transaction, which is the fastest form. If a guard fails, it tries again with
// a nested transaction for each request, so that only the guilty fail.
func (c *committer) send(ctx context.Context, g *txnGroup) []Result {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	txn := newTxnBuilder(c.etcd.prefix, len(g.guards), g.writes, g.bytes)
	for key, revision := range g.guards {
		txn.guard(guard{key, revision})
	}
	for _, r := range g.requests {
		txn.write(r.tx.writes)
	}
	if len(txn.Success) > maxTxnOps {
		txn.fold()
	}

	if !c.gauge.estimate().Alarmed { // A full etcd stores nothing, however often it is asked.
		c.gauge.written.Add(int64(g.bytes))
	}
	results := make([]Result, len(g.requests))
	resp, err := c.etcd.Txn(ctx, txn.TxnRequest)
	if err == nil && !resp.Succeeded && len(results) > 1 {
		c.sendNested(ctx, g.requests, results)
	} else {
		for i := range results {
			results[i] = resultOf(resp, resp.GetSucceeded(), err)
		}
	}
	if errors.Is(results[0].Err, ErrFull) {
		c.gauge.noteFull()
	}

	c.catchUp(ctx, g.requests[len(results)-1].tx, results[len(results)-1])
	return results
}

// catchUp waits for the mirror to reach a transaction's result, which stands whatever the mirror does.
func (c *committer) catchUp(ctx context.Context, tx *Tx, result Result) {
	if result.Revision == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	if result.Err == nil && tx.puts() {
		// Its event is sure to come, and asking for it would only make work for a busy etcd.
		_, _ = c.mirror.awaitPatiently(ctx, result.Revision, catchUpTimeout/4)
	} else {
		_, _ = c.mirror.await(ctx, result.Revision)
	}
}

func (c *committer) sendNested(ctx context.Context, requests []*request, results []Result) {
	for len(requests) > 0 {
		// The outer operations and those of the largest inner transaction share etcd's limit.
		var nested []*etcdserverpb.RequestOp
		for widest := 0; len(nested) < len(requests); {
			tx := requests[len(nested)].tx
			if widest = max(widest, len(tx.guards), len(tx.writes)); len(nested) > 0 && len(nested)+1+widest > maxTxnOps {
				break
			}
			inner := newTxnBuilder(c.etcd.prefix, len(tx.guards), len(tx.writes), 0)
			for _, g := range tx.guards {
				inner.guard(g)
			}
			inner.write(tx.writes)
			nested = append(nested, backend.Nest(inner.TxnRequest))
		}
		resp, err := c.etcd.Txn(ctx, backend.Do(nested...))
		for i := range nested {
			results[i] = resultOf(resp, err == nil && resp.Responses[i].GetResponseTxn().GetSucceeded(), err)
		}
		requests, results = requests[len(nested):], results[len(nested):]
	}
}

func resultOf(resp *etcdserverpb.TxnResponse, succeeded bool, err error) Result {
	switch {
	case err != nil:
		return Result{Err: classify(err)}
	case !succeeded:
		return Result{Revision: resp.Header.Revision, Err: ErrConflict}
	default:
		return Result{Revision: resp.Header.Revision}
	}
}

// txnBuilder makes an etcd transaction out of a few large allocations.
type txnBuilder struct {
	*etcdserverpb.TxnRequest
	prefix   string
	paths    []byte
	compares []revisionCompare
	puts     []putOp
}

type revisionCompare struct {
	compare etcdserverpb.Compare
	target  etcdserverpb.Compare_ModRevision
}

type putOp struct {
	op      etcdserverpb.RequestOp
	wrapper etcdserverpb.RequestOp_RequestPut
	put     etcdserverpb.PutRequest
}

// newTxnBuilder has room for exactly this many guards and writes. bytes is a hint.
func newTxnBuilder(prefix string, guards, writes, bytes int) *txnBuilder {
	return &txnBuilder{
		TxnRequest: &etcdserverpb.TxnRequest{Compare: make([]*etcdserverpb.Compare, 0, guards), Success: make([]*etcdserverpb.RequestOp, 0, writes)},
		prefix:     prefix, paths: make([]byte, 0, min(bytes, 16<<10)),
		compares: make([]revisionCompare, guards), puts: make([]putOp, writes),
	}
}

func (b *txnBuilder) path(key Key) []byte {
	start := len(b.paths)
	b.paths = append(append(b.paths, b.prefix...), key...)
	return slices.Clip(b.paths[start:])
}

func (b *txnBuilder) guard(g guard) {
	c := &b.compares[len(b.Compare)]
	c.target.ModRevision = g.revision
	c.compare.Key, c.compare.Target, c.compare.TargetUnion = b.path(g.key), etcdserverpb.Compare_MOD, &c.target
	b.Compare = append(b.Compare, &c.compare)
}

func (b *txnBuilder) write(writes []write) {
	for _, w := range writes {
		p, path := &b.puts[len(b.Success)], b.path(w.key)
		if w.kind == writePut {
			p.put.Key, p.put.Value, p.put.Lease = path, w.value, w.lease
			p.wrapper.RequestPut, p.op.Request = &p.put, &p.wrapper
		} else {
			remove := &etcdserverpb.DeleteRangeRequest{Key: path}
			if w.kind == writeDeletePrefix {
				remove.RangeEnd = []byte(backend.Under(string(path)).End)
			}
			p.op.Request = &etcdserverpb.RequestOp_RequestDeleteRange{RequestDeleteRange: remove}
		}
		b.Success = append(b.Success, &p.op)
	}
}

// fold packs the writes of one large transaction into unconditional nested ones.
// etcd limits their number along each path, and not in all.
func (b *txnBuilder) fold() {
	var nested []*etcdserverpb.RequestOp
	for chunk := range slices.Chunk(b.Success, max(1, maxTxnOps-max(len(b.Compare), maxTxnOps/2))) {
		nested = append(nested, backend.Nest(backend.Do(chunk...)))
	}
	b.Success = nested
}
