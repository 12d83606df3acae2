package space

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/etcd"
)

// Compact discards the history of the whole of etcd before a revision.
func (g *Gauge) Compact(ctx context.Context, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, etcd.LargeCallTimeout)
	defer cancel()
	// etcd counts the pages that a commit has freed only after its next one, which an idle or
	// full store never makes. The second call finds nothing to discard, but it does commit.
	for range 2 {
		err := etcd.Classify(g.keyspace.Compact(ctx, revision))
		if err != nil && !errors.Is(err, etcd.ErrCompacted) {
			return err
		}
	}
	_ = g.measure(ctx) // It only spares a wait for the next measurement, which reports its own failure.
	return nil
}

// ForeignKey returns one of etcd's keys outside the store's prefix, or "" if there is none.
// Compacting discards the history of such keys too, which their owner may need.
func ForeignKey(ctx context.Context, keyspace etcd.Keyspace) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, etcd.SmallCallTimeout)
	defer cancel()
	firstOf := func(span backend.Span) *etcdserverpb.RequestOp {
		request := span.Read()
		request.KeysOnly, request.Limit = true, 1
		return backend.Get(request)
	}
	const edge = "\x00" // as a span's start, etcd's first key; as its end, no end
	own := backend.Under(keyspace.Prefix)
	resp, err := keyspace.Txn(ctx, backend.Do(firstOf(backend.Span{Key: edge, End: own.Key}), firstOf(backend.Span{Key: own.End, End: edge})))
	if err != nil {
		return "", etcd.Classify(err)
	}
	for _, side := range resp.Responses {
		if kvs := side.GetResponseRange().GetKvs(); len(kvs) > 0 {
			return string(kvs[0].Key), nil
		}
	}
	return "", nil
}

// Defragment shrinks the file of an etcd in this process, and lets it take writes again if it was full.
func (g *Gauge) Defragment(ctx context.Context) error {
	if err := g.keyspace.Defragment(ctx); err != nil {
		return etcd.Classify(err)
	}
	return etcd.Classify(g.measure(ctx))
}
