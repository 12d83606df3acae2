package memetcd

import (
	"bytes"
	"context"
	"iter"
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// toEnd is the end of a range that has none.
const toEnd = "\x00"

// Range reads keys in order.
func (e *Etcd) Range(_ context.Context, request *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.checkRevision(request.Revision); err != nil {
		return nil, err
	}
	return e.read(request), nil
}

func (e *Etcd) checkRevision(revision int64) error {
	switch {
	case revision > e.revision:
		return rpctypes.ErrFutureRev
	case revision > 0 && revision < e.compacted:
		return rpctypes.ErrCompacted
	default:
		return nil
	}
}

func (e *Etcd) read(request *etcdserverpb.RangeRequest) *etcdserverpb.RangeResponse {
	reply := &etcdserverpb.RangeResponse{Header: e.header()}
	for kv := range e.scan(request.Key, request.RangeEnd, request.Revision) {
		reply.Count++
		switch {
		case request.CountOnly:
		case request.Limit > 0 && reply.Count > request.Limit:
			reply.More = true
		case request.KeysOnly:
			reply.Kvs = append(reply.Kvs, &mvccpb.KeyValue{
				Key: kv.Key, CreateRevision: kv.CreateRevision, ModRevision: kv.ModRevision, Version: kv.Version, Lease: kv.Lease,
			})
		default:
			reply.Kvs = append(reply.Kvs, kv)
		}
	}
	return reply
}

// scan yields the keys of a range that exist at a revision, or now if that is 0. With no end, the range is one key.
func (e *Etcd) scan(key, end []byte, revision int64) iter.Seq[*mvccpb.KeyValue] {
	return func(yield func(*mvccpb.KeyValue) bool) {
		e.keys.Ascend(string(key), func(_ string, versions []*mvccpb.KeyValue) bool {
			if !inRange(versions[0].Key, key, end) {
				return false
			}
			kv := versionAt(versions, revision)
			return kv == nil || yield(kv)
		})
	}
}

func inRange(key, from, end []byte) bool {
	if len(end) == 0 {
		return bytes.Equal(key, from)
	}
	return bytes.Compare(key, from) >= 0 && (string(end) == toEnd || bytes.Compare(key, end) < 0)
}

// versionAt returns nil if the key did not exist then.
func versionAt(versions []*mvccpb.KeyValue, revision int64) *mvccpb.KeyValue {
	for _, kv := range slices.Backward(versions) {
		if revision != 0 && kv.ModRevision > revision {
			continue
		}
		if kv.Version == 0 {
			return nil
		}
		return kv
	}
	return nil
}

// put applies a write for the next revision.
func (e *Etcd) put(request *etcdserverpb.PutRequest) *mvccpb.Event {
	next := e.revision + 1
	kv := &mvccpb.KeyValue{
		Key: bytes.Clone(request.Key), Value: bytes.Clone(request.Value), Lease: request.Lease,
		CreateRevision: next, ModRevision: next, Version: 1,
	}
	previous := e.addVersion(kv)
	if previous != nil {
		kv.CreateRevision, kv.Version = previous.CreateRevision, previous.Version+1
	}
	if kv.Lease != 0 {
		e.leases[kv.Lease].keys[string(kv.Key)] = true
	}
	return &mvccpb.Event{Type: mvccpb.Event_PUT, Kv: kv, PrevKv: previous}
}

// deleteRange applies deletions for the next revision.
func (e *Etcd) deleteRange(key, end []byte) (events []*mvccpb.Event) {
	for _, kv := range slices.Collect(e.scan(key, end, 0)) {
		deletion := &mvccpb.KeyValue{Key: kv.Key, ModRevision: e.revision + 1}
		events = append(events, &mvccpb.Event{Type: mvccpb.Event_DELETE, Kv: deletion, PrevKv: e.addVersion(deletion)})
	}
	return events
}

// addVersion returns the version that kv replaces, or nil, and detaches that from its lease.
func (e *Etcd) addVersion(kv *mvccpb.KeyValue) *mvccpb.KeyValue {
	key := string(kv.Key)
	versions, _ := e.keys.Get(key)
	previous := versionAt(versions, 0)
	if l := e.leases[previous.GetLease()]; l != nil {
		delete(l.keys, key)
	}
	e.keys.Set(key, append(versions, kv))
	e.bytes += sizeOf(kv)
	return previous
}
