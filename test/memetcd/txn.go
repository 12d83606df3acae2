package memetcd

import (
	"context"
	"errors"
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/protobuf/proto"
)

// etcd's default limits on a transaction.
const (
	maxOps   = 128
	maxBytes = 1536 << 10
)

var errUnsupported = errors.New("memetcd: a transaction can only compare revisions for equality, and has no else branch")

// Txn runs a transaction, all of whose writes share one revision.
func (e *Etcd) Txn(_ context.Context, request *etcdserverpb.TxnRequest) (*etcdserverpb.TxnResponse, error) {
	writes := writeSet{puts: map[string]bool{}}
	if err := writes.add(request, maxOps); err != nil {
		return nil, err
	}
	if writes.deletesWhatItPuts() {
		return nil, rpctypes.ErrDuplicateKey
	}
	if proto.Size(request) > maxBytes {
		return nil, rpctypes.ErrRequestTooLarge
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	// The puts count even if a compare fails.
	if err := e.reserve(writes.bytes); err != nil {
		return nil, err
	}
	// Every compare, a nested one too, sees the keys as they were before any write.
	succeeded := map[*etcdserverpb.TxnRequest]bool{}
	if err := e.evaluate(request, succeeded); err != nil {
		return nil, err
	}
	var events []*mvccpb.Event
	reply := e.execute(request, succeeded, &events)
	e.commit(events)
	reply.Header = e.header()
	return reply, nil
}

// reserve refuses to store anything more once the quota has been passed, until a defragmentation.
func (e *Etcd) reserve(bytes int64) error {
	if bytes == 0 {
		return nil
	}
	e.alarmed = e.alarmed || e.bytes+bytes > e.cfg.QuotaBytes
	if e.alarmed {
		return rpctypes.ErrNoSpace
	}
	return nil
}

// writeSet is what a transaction and those nested in it would write.
type writeSet struct {
	puts    map[string]bool
	deletes []*etcdserverpb.DeleteRangeRequest
	bytes   int64
}

// add takes in a transaction that may have this many operations. A nested one gets what its parent leaves.
func (w *writeSet) add(request *etcdserverpb.TxnRequest, room int) error {
	ops := max(len(request.Compare), len(request.Success))
	if ops > room {
		return rpctypes.ErrTooManyOps
	}
	if len(request.Failure) > 0 {
		return errUnsupported
	}
	for _, op := range request.Success {
		switch op := op.Request.(type) {
		case *etcdserverpb.RequestOp_RequestTxn:
			if err := w.add(op.RequestTxn, room-ops); err != nil {
				return err
			}
		case *etcdserverpb.RequestOp_RequestDeleteRange:
			w.deletes = append(w.deletes, op.RequestDeleteRange)
		case *etcdserverpb.RequestOp_RequestPut:
			key := string(op.RequestPut.Key)
			if w.puts[key] {
				return rpctypes.ErrDuplicateKey
			}
			w.puts[key] = true
			w.bytes += int64(len(key) + len(op.RequestPut.Value))
		}
	}
	return nil
}

func (w *writeSet) deletesWhatItPuts() bool {
	return slices.ContainsFunc(w.deletes, func(d *etcdserverpb.DeleteRangeRequest) bool {
		for key := range w.puts {
			if inRange([]byte(key), d.Key, d.RangeEnd) {
				return true
			}
		}
		return false
	})
}

// evaluate notes which transactions succeed, and fails if an operation of one of those cannot be run.
func (e *Etcd) evaluate(request *etcdserverpb.TxnRequest, succeeded map[*etcdserverpb.TxnRequest]bool) error {
	for _, compare := range request.Compare {
		if holds, err := e.compare(compare); !holds {
			return err
		}
	}
	succeeded[request] = true
	for _, op := range request.Success {
		if id := op.GetRequestPut().GetLease(); id != 0 && e.leases[id] == nil {
			return rpctypes.ErrLeaseNotFound
		}
		if err := e.checkRevision(op.GetRequestRange().GetRevision()); err != nil {
			return err
		}
		if nested := op.GetRequestTxn(); nested != nil {
			if err := e.evaluate(nested, succeeded); err != nil {
				return err
			}
		}
	}
	return nil
}

// compare must hold for each key of its range. If there is none, the revision counts as 0.
func (e *Etcd) compare(c *etcdserverpb.Compare) (bool, error) {
	if c.Target != etcdserverpb.Compare_MOD || (c.Result != etcdserverpb.Compare_EQUAL && c.Result != etcdserverpb.Compare_GREATER) {
		return false, errUnsupported
	}
	holdsAt := func(revision int64) bool {
		if c.Result == etcdserverpb.Compare_GREATER {
			return revision > c.GetModRevision()
		}
		return revision == c.GetModRevision()
	}
	holds := holdsAt(0)
	for kv := range e.scan(c.Key, c.RangeEnd, 0) {
		holds = holdsAt(kv.ModRevision)
		if !holds {
			break
		}
	}
	return holds, nil
}

func (e *Etcd) execute(request *etcdserverpb.TxnRequest, succeeded map[*etcdserverpb.TxnRequest]bool, events *[]*mvccpb.Event) *etcdserverpb.TxnResponse {
	reply := &etcdserverpb.TxnResponse{Succeeded: succeeded[request]}
	if !reply.Succeeded {
		return reply
	}
	for _, op := range request.Success {
		result := &etcdserverpb.ResponseOp{}
		switch op := op.Request.(type) {
		case *etcdserverpb.RequestOp_RequestTxn:
			result.Response = &etcdserverpb.ResponseOp_ResponseTxn{ResponseTxn: e.execute(op.RequestTxn, succeeded, events)}
		case *etcdserverpb.RequestOp_RequestRange:
			result.Response = &etcdserverpb.ResponseOp_ResponseRange{ResponseRange: e.read(op.RequestRange)}
		case *etcdserverpb.RequestOp_RequestPut:
			*events = append(*events, e.put(op.RequestPut))
		case *etcdserverpb.RequestOp_RequestDeleteRange:
			*events = append(*events, e.deleteRange(op.RequestDeleteRange.Key, op.RequestDeleteRange.RangeEnd)...)
		}
		reply.Responses = append(reply.Responses, result)
	}
	return reply
}
