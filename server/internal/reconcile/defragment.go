package reconcile

import (
	"context"
	"os"

	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// defragmenter rewrites the embedded etcd's file when that is worth it.
type defragmenter struct {
	Config
	fragmentation rules.Fragmentation
}

func (d *defragmenter) defragment(ctx context.Context, s *store.Snapshot) error {
	space := d.Store.Space()
	if !d.fragmentation.WorthRemoving(space, func() int64 { return packedBytes(s) }) {
		return nil
	}
	d.Logger.Info("defragmenting the store", "file_bytes", space.File, "used_bytes", space.Used)
	if err := d.Store.Defragment(ctx); err != nil {
		return err
	}
	d.fragmentation.Removed(d.Store.Space(), packedBytes(s))
	return nil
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
