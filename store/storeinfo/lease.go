package storeinfo

import "slices"

// Lease is the record that exists while a member lives. The zero value stands for one that has ended.
type Lease struct {
	Keepers  []string // the IDs of replicas; shared, so clone it before changing it
	Revision int64    // of the write that stored it
}

// Exists reports whether the member lives.
func (l Lease) Exists() bool { return l.Revision != 0 }

// Attached reports whether the lease is from format 1, so that etcd times it and no replica does.
func (l Lease) Attached() bool { return l.Exists() && len(l.Keepers) == 0 }

// Lists reports whether a replica is one of the keepers.
func (l Lease) Lists(id string) bool { return slices.Contains(l.Keepers, id) }

// Replica is a replica's record. The zero value stands for one that has none.
type Replica struct {
	ID       string
	Fenced   bool
	Revision int64 // of the write that stored it
}

// Live reports whether the replica may answer heartbeats.
func (r Replica) Live() bool { return r.Revision != 0 && !r.Fenced }
