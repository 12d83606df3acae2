// Package memetcd is an etcd in memory, for Tenure's own tests. It has only what the store asks of
// etcd, opens no file and no port, and so runs in the virtual time of [testing/synctest].
//
// One conformance suite, beside the store's backend, runs against this and against the real etcd.
package memetcd

import (
	"cmp"
	"context"
	"sync"

	"github.com/tidwall/btree"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

const defaultQuotaBytes = 2 << 30

// Config describes an [Etcd]. Its zero value is ready for use.
type Config struct {
	// QuotaBytes is how much data and history fit. Zero means 2 GiB.
	QuotaBytes int64
	// ClockRate is how fast leases run out: at 1.1, one of 11 s lasts for 10 s. Zero means 1.
	ClockRate float64
	// Observe, unless nil, is given each revision's writes before anyone else can see them. It must not call the Etcd.
	Observe func(writes []*mvccpb.KeyValue)
}

// Etcd is a whole cluster, and is safe for concurrent use. Its replies share memory with it, so do not change them.
type Etcd struct {
	cfg Config

	mu        sync.Mutex
	revision  int64
	compacted int64
	term      uint64
	keys      btree.Map[string, []*mvccpb.KeyValue] // each key's versions, oldest first; a deletion has version 0
	log       [][]*mvccpb.Event                     // of each revision that is kept, up to the latest
	changed   chan struct{}                         // closed by the next revision
	bytes     int64
	alarmed   bool
	leases    map[int64]*lease
	lastLease int64
}

// New returns an empty etcd.
func New(cfg Config) *Etcd {
	cfg.QuotaBytes = cmp.Or(cfg.QuotaBytes, defaultQuotaBytes)
	cfg.ClockRate = cmp.Or(cfg.ClockRate, 1)
	return &Etcd{cfg: cfg, revision: 1, term: 1, changed: make(chan struct{}), leases: map[int64]*lease{}}
}

func (e *Etcd) header() *etcdserverpb.ResponseHeader {
	return &etcdserverpb.ResponseHeader{Revision: e.revision, RaftTerm: e.term}
}

// commit makes the events, which have been applied to the keys, the next revision.
func (e *Etcd) commit(events []*mvccpb.Event) {
	if len(events) == 0 {
		return
	}
	e.revision++
	e.log = append(e.log, events)
	if e.cfg.Observe != nil {
		writes := make([]*mvccpb.KeyValue, len(events))
		for i, event := range events {
			writes[i] = event.Kv
		}
		e.cfg.Observe(writes)
	}
	close(e.changed)
	e.changed = make(chan struct{})
}

// Status says how full etcd is. Its file is never larger than what it holds.
func (e *Etcd) Status(context.Context) (*etcdserverpb.StatusResponse, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	status := &etcdserverpb.StatusResponse{Header: e.header(), DbSize: e.bytes, DbSizeInUse: e.bytes, DbSizeQuota: e.cfg.QuotaBytes}
	if e.alarmed {
		status.Errors = []string{"alarm:" + etcdserverpb.AlarmType_NOSPACE.String()}
	}
	return status, nil
}

// Compact discards the history before a revision.
func (e *Etcd) Compact(_ context.Context, revision int64) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if revision <= e.compacted {
		return rpctypes.ErrCompacted
	}
	if revision > e.revision {
		return rpctypes.ErrFutureRev
	}
	e.compacted = revision
	firstLogged := e.revision - int64(len(e.log)) + 1
	for ; firstLogged <= revision && len(e.log) > 0; firstLogged++ {
		for _, event := range e.log[0] {
			e.dropOldVersions(string(event.Kv.Key))
		}
		if firstLogged == revision {
			break // A watch can still start at this revision.
		}
		e.log[0], e.log = nil, e.log[1:]
	}
	return nil
}

// dropOldVersions keeps the versions of a key that a read at the compacted revision or later can see.
func (e *Etcd) dropOldVersions(key string) {
	versions, _ := e.keys.Get(key)
	for len(versions) > 0 {
		replaced := len(versions) > 1 && versions[1].ModRevision <= e.compacted
		deleted := versions[0].Version == 0 && versions[0].ModRevision <= e.compacted
		if !replaced && !deleted {
			e.keys.Set(key, versions)
			return
		}
		e.bytes -= sizeOf(versions[0])
		versions = versions[1:]
	}
	e.keys.Delete(key)
}

// Defragment lets etcd take writes again after it was full.
func (e *Etcd) Defragment(context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.alarmed = false
	return nil
}

func sizeOf(kv *mvccpb.KeyValue) int64 {
	const overhead = 64
	return int64(len(kv.Key) + len(kv.Value) + overhead)
}
