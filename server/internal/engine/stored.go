package engine

import (
	"iter"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/limit"
	"github.com/tenure-cp/tenure/store"
)

// Stored says how much this replica's mirror has for some objects. It decodes nothing, and never waits.
// If all records are too small to need room, it looks none of them up, and returns zero.
func (e *Engine) Stored(objects iter.Seq[api.Object]) (stored limit.Stored) {
	snapshot := e.hub.Latest()
	if snapshot == nil || snapshot.LargestRecord() <= limit.SmallRecordBytes {
		return stored
	}
	seen := map[string]bool{}
	for object := range objects {
		entry := snapshot.Entry(store.ObjectKey(object))
		stored.Records += int64(entry.Size())
		id := entry.Summary().ConfigID
		if id == "" {
			continue
		}
		size := int64(len(snapshot.Config(id)))
		stored.PolicyConfigs += size
		if !seen[id] {
			seen[id] = true
			stored.DistinctConfigs += size
		}
	}
	return stored
}
