package reconcile

import (
	"context"
	"os"

	"github.com/tenure-cp/tenure/store"
)

const (
	quickDefragBytes = 64 << 20
	wastedBytes      = 256 << 20
	// compactingPasses is how many passes it takes for a tight store's history to be gone.
	compactingPasses = 4
)

// defragmenter rewrites the embedded etcd's file. That stops etcd for as long as it takes to copy the data
// in use. So it is done only when it is quick and gives much back, or when it ends a refusal of writes.
type defragmenter struct {
	Config
	bloatedPasses int   // how many in a row have found much more in use than the records need
	uncounted     int64 // what the last defragmentation left beyond packedBytes: policies, members and so on
}

func (d *defragmenter) defragment(ctx context.Context, s *store.Snapshot) error {
	space := d.Store.Space()
	if !d.worthwhile(space, s) {
		return nil
	}
	d.Logger.Info("defragmenting the store", "file_bytes", space.File, "used_bytes", space.Used)
	if err := d.Store.Defragment(ctx); err != nil {
		return err
	}
	d.bloatedPasses = 0
	d.uncounted = max(0, d.Store.Space().Used-packedBytes(s))
	return nil
}

func (d *defragmenter) worthwhile(space store.Space, s *store.Snapshot) bool {
	tenth := space.Quota / 10
	// etcd counts a page as used while one record is left in it. So records
	// that are removed here and there give nothing back until the file is rewritten.
	if (space.Tight() || space.Alarmed) && space.Used-packedBytes(s)-d.uncounted >= tenth {
		d.bloatedPasses++
	} else {
		d.bloatedPasses = 0
	}
	// The quota limits the file, so one that has reached it raises the alarm at the next put.
	endsAlarm := (space.Alarmed || space.File >= space.Quota) && space.Used < space.Quota-tenth
	quick := space.Used < quickDefragBytes && space.File-space.Used > wastedBytes
	return endsAlarm || quick || d.bloatedPasses >= compactingPasses
}

// packedBytes estimates what the objects' records take in a file that has just been defragmented.
// etcd fills nine tenths of a page, but puts at least two records together, in as many pages as they need.
func packedBytes(s *store.Snapshot) (total int64) {
	page := os.Getpagesize()
	for entry := range s.Entries(store.Query{}) {
		together := max(2, page*9/10/entry.Size())
		pages := (together*entry.Size() + page - 1) / page
		total += int64(pages * page / together)
	}
	return total
}
