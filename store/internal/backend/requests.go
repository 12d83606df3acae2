package backend

import (
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Span is the keys from Key up to End, which is left out. With no End it is Key alone.
type Span struct{ Key, End string }

// Under returns the span of the keys that start with prefix.
func Under(prefix string) Span { return Span{prefix, clientv3.GetPrefixRangeEnd(prefix)} }

// end is nil for one key. An etcd in this process would take an empty slice for a span that has no end.
func (s Span) end() []byte {
	if s.End == "" {
		return nil
	}
	return []byte(s.End)
}

// Read returns the request that reads a span as it is now.
func (s Span) Read() *etcdserverpb.RangeRequest {
	return &etcdserverpb.RangeRequest{Key: []byte(s.Key), RangeEnd: s.end()}
}

// WrittenAt returns the compare that holds if each key of a span was last written at a revision. 0 means that there is none.
func (s Span) WrittenAt(revision int64) *etcdserverpb.Compare {
	return &etcdserverpb.Compare{
		Key: []byte(s.Key), RangeEnd: s.end(),
		Target: etcdserverpb.Compare_MOD, TargetUnion: &etcdserverpb.Compare_ModRevision{ModRevision: revision},
	}
}

// Delete returns the operation that deletes a span.
func (s Span) Delete() *etcdserverpb.RequestOp {
	request := &etcdserverpb.DeleteRangeRequest{Key: []byte(s.Key), RangeEnd: s.end()}
	return &etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestDeleteRange{RequestDeleteRange: request}}
}

// Put returns the operation that writes a key, and attaches it to a lease unless that is 0.
func Put(key string, value []byte, lease int64) *etcdserverpb.RequestOp {
	request := &etcdserverpb.PutRequest{Key: []byte(key), Value: value, Lease: lease}
	return &etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestPut{RequestPut: request}}
}

// Get returns the operation that makes a read part of a transaction.
func Get(request *etcdserverpb.RangeRequest) *etcdserverpb.RequestOp {
	return &etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestRange{RequestRange: request}}
}

// Nest returns the operation that makes one transaction part of another.
func Nest(txn *etcdserverpb.TxnRequest) *etcdserverpb.RequestOp {
	return &etcdserverpb.RequestOp{Request: &etcdserverpb.RequestOp_RequestTxn{RequestTxn: txn}}
}

// Do returns the transaction that runs its operations whatever is stored.
func Do(ops ...*etcdserverpb.RequestOp) *etcdserverpb.TxnRequest {
	return &etcdserverpb.TxnRequest{Success: ops}
}
