package store

import (
	"cmp"
	"fmt"
	"time"
	"unique"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/index"
	"github.com/tenure-cp/tenure/store/internal/pack"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// Summary is the part of a record that indexes and filters need. Many records
// have the same one, so the mirror keeps each only once.
type Summary storeinfo.Summary

// Summarize returns a record's summary.
func Summarize(r *storev1.Record) Summary { return storeinfo.Summarize(r) }

// Entry is an object's record in the mirror. It stays encoded, which takes a
// fraction of the memory and gives the garbage collector little to follow.
type Entry struct {
	Key      Key
	Revision int64 // of the write that stored it

	value   pack.Value
	summary unique.Handle[Summary]
	since   int64  // when it last changed hands or was forgotten, in Unix milliseconds
	clock   *clock // of its drain or its reservation

	weight   int32
	bucket   storeinfo.Bucket // known only if the claim is durable
	isAspect bool
	isSlot   bool
	keyed    bool // it has a shard key, which few do, so that is decoded when it is needed
}

// clock times a drain or a reservation from when this replica saw it committed. That is after it began, so
// the timeout never ends early, and no two machines' clocks are compared.
type clock struct {
	revision int64
	due      time.Time // on the monotonic clock
	timeout  time.Duration
}

func newEntry(key Key, value []byte, revision int64) (*Entry, error) {
	var r storev1.Record
	if err := proto.Unmarshal(value, &r); err != nil {
		return nil, fmt.Errorf("decode %q: %w", key, err)
	}
	e := &Entry{Key: key, Revision: revision, value: pack.Plain(value), summary: unique.Make(Summarize(&r))}
	e.weight, e.keyed = storeinfo.Weight(&r), r.ShardKey != ""
	if e.keyed {
		e.bucket = storeinfo.BucketOf(api.Object{}, r.ShardKey)
	}
	e.readKey()
	if n := len(r.History); n > 0 {
		e.since = r.History[n-1].GetTime()
	}
	e.since = max(e.since, r.Facts.GetForgetTime())
	if d := r.Drain; d != nil {
		e.clock = startClock(cmp.Or(d.Revision, revision), d.Timeout)
	} else if r.Reservation != nil {
		e.clock = startClock(cmp.Or(r.Reservation.Revision, revision), r.ReserveFor)
	}
	return e, nil
}

func startClock(revision, milliseconds int64) *clock {
	timeout := time.Duration(milliseconds) * time.Millisecond
	return &clock{revision: revision, timeout: timeout, due: time.Now().Add(timeout)}
}

// entryOf decodes a key's value. A key that is absent or deleted gives nil.
func entryOf(key Key, kv *mvccpb.KeyValue) (e *Entry, err error) {
	if kv.GetVersion() != 0 {
		e, err = newEntry(key, kv.Value, kv.ModRevision)
	}
	return e, err
}

// readKey works out what depends on the entry's key, so that a pass over many entries need not read their keys.
func (e *Entry) readKey() {
	e.isAspect, e.isSlot = e.Key.ObjectAspect() != "", e.Key.ObjectSlot() != 0
	if !e.keyed && storeinfo.Durable(e.Summary()) {
		e.bucket = storeinfo.BucketOf(e.Key.Object(), "")
	}
}

// IsAspect reports whether the record is of an aspect.
func (e *Entry) IsAspect() bool { return e.isAspect }

// Bucket returns the bucket of a sticky claim or a policy's.
func (e *Entry) Bucket() storeinfo.Bucket { return e.bucket }

// counted is the zero value for a nil entry.
func (e *Entry) counted() index.Counted[Summary] {
	if e == nil {
		return index.Counted[Summary]{}
	}
	return index.Counted[Summary]{Summary: e.summary, Weight: e.weight}
}

// DrainOverdue reports whether the record has been draining for longer than its timeout.
func (e *Entry) DrainOverdue(now time.Time) bool {
	return e.Summary().Draining && !now.Before(e.clock.due)
}

// DrainAge returns for how long this replica has seen a draining record drain.
func (e *Entry) DrainAge(now time.Time) time.Duration { return e.clock.timeout - e.clock.due.Sub(now) }

// ReservationOverdue reports whether the record has been stored as reserved for longer than it may.
func (e *Entry) ReservationOverdue(now time.Time) bool {
	return e.reservationRuns() && !now.Before(e.clock.due)
}

func (e *Entry) reservationRuns() bool { return e != nil && e.clock != nil && !e.Summary().Draining }

// Summary returns the record's summary without decoding it. A nil entry's is empty.
func (e *Entry) Summary() Summary {
	if e == nil {
		return Summary{}
	}
	return e.summary.Value()
}

// Twin reports whether other, which may be nil, decodes to the same record.
func (e *Entry) Twin(other *Entry) bool {
	return other != nil && e.Revision == other.Revision && e.value.Equal(other.value)
}

// Size returns about how many bytes the entry takes when it is not packed. A nil entry takes none.
func (e *Entry) Size() int {
	const overhead = 64
	if e == nil {
		return 0
	}
	return len(e.Key) + e.value.Len() + overhead
}

// Decode returns a copy of the entry's record that the caller may change, after
// [Snapshot.SpellOut]. A nil entry gives an empty record.
func (s *Snapshot) Decode(e *Entry) *storev1.Record {
	r := &storev1.Record{}
	if e != nil {
		_ = proto.Unmarshal(e.value.Bytes(), r) // newEntry has decoded these same bytes.
		s.SpellOut(r, e.Revision)
	}
	return r
}

// SpellOut fills in the token and the revision of a drain or a reservation, where they were stored as 0. A write
// cannot know its own revision, so 0 stands for the revision that stored the record.
func (s *Snapshot) SpellOut(r *storev1.Record, revision int64) {
	if r.HolderUid != "" && r.Token == 0 {
		r.Token = s.tables.Token(revision)
	}
	if r.Drain != nil && r.Drain.Revision == 0 {
		r.Drain.Revision = revision
	}
	if r.Reservation != nil && r.Reservation.Revision == 0 {
		r.Reservation.Revision = revision
	}
}
