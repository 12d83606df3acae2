package rules

import (
	"time"

	"github.com/tenure-cp/tenure/store/storeinfo"
)

// FreeSpaceAdvice ends every STORE_FULL.
const FreeSpaceAdvice = `release claims (sticky ones with "disown"), revoke those that have no holder, or forget objects, and try again half a minute later; ` +
	`or raise the quota, which is --data-quota-bytes for the embedded etcd; ` +
	`an etcd cluster may then need "etcdctl defrag" and "etcdctl alarm disarm"`

// DeleteInstead reports whether a change to a stored record must be written by deleting the record.
// A full etcd takes only deletes. Freeing claims is the way out of that, so it must work there, at the cost of their history.
func DeleteInstead(r Record, space storeinfo.Space) bool {
	return space.Alarmed && r.Agent == "" && !r.Reported()
}

// HalfUsed reports whether more than half of etcd's quota is used.
func HalfUsed(space storeinfo.Space) bool { return space.Quota > 0 && space.Used > space.Quota/2 }

func refusesNewObjects(space storeinfo.Space) bool { return storeinfo.Tight(space) || space.Alarmed }

// As the quota runs out, room for objects matters more than old cursors.
const (
	historyPastHalf = 30 * time.Second
	shortestHistory = time.Second
)

// HistoryToKeep returns how much of etcd's history fits, of what is wanted.
func HistoryToKeep(space storeinfo.Space, wanted time.Duration) time.Duration {
	switch {
	case space.Alarmed, space.Quota > 0 && space.Used > space.Quota/10*7:
		return min(wanted, shortestHistory)
	case HalfUsed(space):
		return min(wanted, historyPastHalf)
	default:
		return wanted
	}
}

// tightRetention is how long a FREE claim is kept in a store that refuses new objects.
// A successor that comes within it still finds the object known.
const tightRetention = 10 * time.Second

// FreeClaimRetention returns how long a FREE claim can be kept, of what is wanted.
func FreeClaimRetention(space storeinfo.Space, wanted time.Duration) time.Duration {
	if refusesNewObjects(space) {
		return min(wanted, tightRetention)
	}
	return wanted
}

const (
	quickDefragBytes = 64 << 20
	wastedBytes      = 256 << 20
	// compactingPasses is how many passes it takes for a tight store's history to be gone.
	compactingPasses = 4
)

// Fragmentation decides when to rewrite the embedded etcd's file. That stops etcd for as long as it takes to copy
// the data in use. So it is done only when it is quick and gives much back, or when it ends a refusal of writes.
// Its zero value is ready for use.
type Fragmentation struct {
	bloatedPasses int   // how many in a row have found much more in use than the records need
	uncounted     int64 // what the last defragmentation left beyond the records: policies, members and so on
}

// WorthRemoving is asked once in each pass. It calls recordBytes, which says what the
// objects' records would take in a fresh file, only if the store refuses new objects.
func (f *Fragmentation) WorthRemoving(space storeinfo.Space, recordBytes func() int64) bool {
	tenth := space.Quota / 10
	// etcd counts a page as used while one record is left in it. So records
	// that are removed here and there give nothing back until the file is rewritten.
	if refusesNewObjects(space) && space.Used-recordBytes()-f.uncounted >= tenth {
		f.bloatedPasses++
	} else {
		f.bloatedPasses = 0
	}
	// The quota limits the file, so one that has reached it raises the alarm at the next put.
	endsAlarm := (space.Alarmed || space.File >= space.Quota) && space.Used < space.Quota-tenth
	quick := space.Used < quickDefragBytes && space.File-space.Used > wastedBytes
	return endsAlarm || quick || f.bloatedPasses >= compactingPasses
}

// Removed takes in what a defragmentation has left.
func (f *Fragmentation) Removed(space storeinfo.Space, recordBytes int64) {
	waitedForCompaction := f.bloatedPasses >= compactingPasses
	*f = Fragmentation{}
	if waitedForCompaction { // Otherwise what is left may be history, which will go.
		f.uncounted = max(0, space.Used-recordBytes)
	}
}
