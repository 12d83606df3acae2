package store

import (
	"bytes"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/store/internal/keys"
	"github.com/tenure-cp/tenure/store/internal/mirror"
	"github.com/tenure-cp/tenure/store/internal/pack"
	"github.com/tenure-cp/tenure/store/internal/tables"
)

// model tells the mirror how to make snapshots and changes of etcd's keys and values.
type model struct{}

func (model) NewDraft() mirror.Draft[Snapshot, Change] {
	return &draft{Snapshot: Snapshot{tables: tables.New(), objects: newObjectIndex()}}
}

func (model) Describe(c *Change) (revision int64, bytes int) {
	return c.Revision, c.Prev.Size() + c.Next.Size()
}

func (model) FromHistory(key string, event *clientv3.Event) (c Change, err error) {
	if !keys.In(keys.ObjectDir, key) {
		return Change{}, nil
	}
	if event.PrevKv == nil && !event.IsCreate() {
		return Change{}, ErrCompacted // without the previous value, nobody can tell what left a filter
	}
	c = Change{Key: Key(key), Revision: event.Kv.ModRevision}
	if c.Prev, err = entryOf(c.Key, event.PrevKv); err != nil {
		return Change{}, err
	}
	c.Next, err = entryOf(c.Key, event.Kv)
	return c, err
}

// draft is the snapshot that the mirror is working on.
type draft struct {
	Snapshot
	packer    pack.Packer
	last      *Entry // the latest that was decoded
	lastValue []byte // as it is stored
}

func (d *draft) Apply(key string, kv *mvccpb.KeyValue) (change Change, err error) {
	change = Change{Key: Key(key), Revision: kv.ModRevision}
	if keys.In(keys.ObjectDir, key) {
		if change.Next, err = d.entryOf(change.Key, kv); err != nil {
			return change, err
		}
		change.Prev = d.objects.replace(change.Key, change.Next)
		if change.Prev != nil && change.Prev.isSlot {
			d.SlotRevision = max(d.SlotRevision, kv.ModRevision)
		}
		d.largest.entry = max(d.largest.entry, change.Next.Size())
		return change, nil
	}
	if keys.In(keys.ConfigDir, key) {
		d.largest.config = max(d.largest.config, len(kv.Value))
	}
	change.Roster, err = d.tables.Apply(key, kv)
	if change.Roster != "" {
		d.RosterRevision = max(d.RosterRevision, kv.ModRevision)
		d.rosters = nil
	}
	return change, err
}

// Loaded assumes that the rosters and the slots have just changed, since a load does not show when a member was deleted.
func (d *draft) Loaded(revision int64) { d.RosterRevision, d.SlotRevision = revision, revision }

func (d *draft) Freeze(revision int64) *Snapshot {
	if d.rosters == nil {
		d.rosters = &sync.Map{}
	}
	return &Snapshot{
		Revision:       revision,
		RosterRevision: d.RosterRevision,
		SlotRevision:   d.SlotRevision,
		tables:         d.tables.Freeze(),
		objects:        d.objects.freeze(),
		largest:        d.largest,
		rosters:        d.rosters,
	}
}

// entryOf decodes a record, unless it has the same bytes as the one before. The records of one
// batch often do, because an object's identity is in its key. They then share most of their memory too.
func (d *draft) entryOf(key Key, kv *mvccpb.KeyValue) (e *Entry, err error) {
	if d.last != nil && d.last.clock == nil && kv.Version != 0 && bytes.Equal(kv.Value, d.lastValue) {
		same := *d.last
		same.Key = key
		same.Revision = kv.ModRevision
		same.readKey()
		return &same, nil
	}
	d.last, err = entryOf(key, kv)
	if d.last != nil {
		d.last.value, d.lastValue = d.packer.Pack(kv.Value), kv.Value
	}
	return d.last, err
}
