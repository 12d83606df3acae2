package commit

import (
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/keys"
)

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

func (b *txnBuilder) path(key string) []byte {
	start := len(b.paths)
	b.paths = append(append(b.paths, b.prefix...), key...)
	return slices.Clip(b.paths[start:])
}

func (b *txnBuilder) guard(g keys.Version) {
	c := &b.compares[len(b.Compare)]
	c.target.ModRevision = g.Revision
	if g.Revision == keys.AnyRevision {
		c.target.ModRevision = 0
		c.compare.Result = etcdserverpb.Compare_GREATER
	}
	c.compare.Key = b.path(g.Key)
	c.compare.Target = etcdserverpb.Compare_MOD
	c.compare.TargetUnion = &c.target
	b.Compare = append(b.Compare, &c.compare)
}

func (b *txnBuilder) write(writes []Write) {
	for _, w := range writes {
		p := &b.puts[len(b.Success)]
		path := b.path(w.Key)
		if w.Kind == Put {
			p.put.Key = path
			p.put.Value = w.Value
			p.put.Lease = w.Lease
			p.wrapper.RequestPut = &p.put
			p.op.Request = &p.wrapper
		} else {
			remove := &etcdserverpb.DeleteRangeRequest{Key: path}
			if w.Kind == DeletePrefix {
				remove.RangeEnd = []byte(backend.Under(string(path)).End)
			}
			p.op.Request = &etcdserverpb.RequestOp_RequestDeleteRange{RequestDeleteRange: remove}
		}
		b.Success = append(b.Success, &p.op)
	}
}

// nestWrites packs the writes of one large transaction into unconditional nested ones.
// etcd limits their number along each path, and not in all.
func (b *txnBuilder) nestWrites() {
	var nested []*etcdserverpb.RequestOp
	for chunk := range slices.Chunk(b.Success, max(1, etcd.MaxTxnOps-max(len(b.Compare), etcd.MaxTxnOps/2))) {
		nested = append(nested, backend.Nest(backend.Do(chunk...)))
	}
	b.Success = nested
}
