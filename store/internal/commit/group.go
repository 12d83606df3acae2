package commit

import "github.com/tenure-cp/tenure/store/internal/etcd"

// group is transactions that can share one etcd transaction: none writes a key
// that another reads or writes, so their order does not matter.
type group struct {
	requests []*Request
	guards   map[string]int64 // each once, however many share it
	writes   int
	bytes    int
}

func newGroup() *group { return &group{guards: map[string]int64{}} }

func (g *group) reset() {
	clear(g.requests)
	clear(g.guards)
	g.requests = g.requests[:0]
	g.writes = 0
	g.bytes = 0
}

func (g *group) hasRoom(txn *Txn) bool {
	if len(g.requests) == 0 {
		return true
	}
	if g.writes+len(txn.Writes) > etcd.MaxTxnOps || g.bytes+txn.wireSize() > etcd.MaxTxnBytes {
		return false
	}
	// A guard that the group has already takes no more room. Those are looked up only near the limit.
	guards := len(g.guards) + len(txn.Guards)
	for i := 0; guards > etcd.MaxTxnOps && i < len(txn.Guards); i++ {
		if _, shared := g.guards[txn.Guards[i].Key]; shared {
			guards--
		}
	}
	return guards <= etcd.MaxTxnOps
}

// agrees reports whether txn read the same versions as the group, and writes nothing that it read.
func (g *group) agrees(txn *Txn) bool {
	for _, own := range txn.Guards {
		if revision, shared := g.guards[own.Key]; shared && revision != own.Revision {
			return false
		}
	}
	for _, w := range txn.Writes {
		if _, read := g.guards[w.Key]; read {
			return false
		}
	}
	return true
}

func (g *group) add(r *Request) {
	g.requests = append(g.requests, r)
	for _, own := range r.Txn.Guards {
		g.guards[own.Key] = own.Revision
	}
	g.writes += len(r.Txn.Writes)
	g.bytes += r.Txn.wireSize()
}
