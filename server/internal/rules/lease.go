package rules

import (
	"slices"

	"github.com/tenure-cp/tenure/store/storeinfo"
)

// MayAnswer reports whether a replica may acknowledge a heartbeat, given the lease and its own record in a fresh snapshot.
//
// leaving is the revision of the lease on which the replica has last guarded a write that removes it, or 0. That write
// may commit at any later time, for as long as the lease is at that revision.
func MayAnswer(lease storeinfo.Lease, self storeinfo.Replica, leaving int64) bool {
	return self.Live() && lease.Lists(self.ID) && lease.Revision > leaving
}

// WithKeeper returns a lease's keepers, with this replica among them.
func WithKeeper(lease storeinfo.Lease, id string) []string {
	return append(WithoutKeeper(lease, id), id)
}

// WithoutKeeper returns a lease's keepers other than this replica. If none is left, the lease ends.
func WithoutKeeper(lease storeinfo.Lease, id string) []string {
	return slices.DeleteFunc(slices.Clone(lease.Keepers), func(keeper string) bool { return keeper == id })
}

// MayLeave reports whether to try to remove a keeper whose time is up.
//
// A full etcd takes only deletes. Any other try would fail, and could keep the replica from answering that member again.
func MayLeave(lease storeinfo.Lease, id string, full bool) bool {
	return lease.Lists(id) && (!full || len(lease.Keepers) == 1)
}
