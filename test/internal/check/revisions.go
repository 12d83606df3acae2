package check

import (
	"sort"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// An empty etcd is at revision 1.
const firstRevision = 2

// Revisions is every write that etcd made, and between which times it made each. One goroutine
// may call Add while another calls Sample, and any may call Latest.
type Revisions struct {
	count   atomic.Int64
	list    []revision // from firstRevision on, with no gap
	samples []sample
}

type revision struct {
	writes []*mvccpb.KeyValue // a deleted key has version 0
	seen   Instant
}

// sample says that etcd had not passed a revision at a time.
type sample struct {
	revision int64
	at       Instant
}

// Add notes etcd's next writes, which must be whole revisions, and a time after they were made.
func (r *Revisions) Add(writes []*mvccpb.KeyValue, seen Instant) {
	for _, kv := range writes {
		if kv.ModRevision == int64(len(r.list))+firstRevision {
			r.list = append(r.list, revision{seen: seen})
		}
		last := &r.list[kv.ModRevision-firstRevision]
		last.writes = append(last.writes, kv)
	}
	r.count.Store(int64(len(r.list)))
}

// Sample notes that etcd had not passed a revision at a time. Samples must come in order.
func (r *Revisions) Sample(revision int64, at Instant) {
	r.samples = append(r.samples, sample{revision, at})
}

// Latest returns the last revision that was added.
func (r *Revisions) Latest() int64 { return r.count.Load() + firstRevision - 1 }

// window returns a time before a revision was made, and one after.
func (r *Revisions) window(revision int64) (before, after Instant) {
	reached := sort.Search(len(r.samples), func(i int) bool { return r.samples[i].revision >= revision })
	if reached > 0 {
		before = r.samples[reached-1].at
	}
	return before, r.list[revision-firstRevision].seen
}
