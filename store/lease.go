package store

import (
	"crypto/rand"
	"iter"
	"strings"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/keys"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

const (
	soleID = "sole"
	// idLength gives 60 random bits. Every lease stores the IDs of its keepers.
	idLength = 12
)

func (cfg Config) replicaID() string {
	if cfg.Sole {
		return soleID
	}
	return strings.ToLower(rand.Text()[:idLength])
}

// ID names this replica in leases and in the election. It is new at each start, unless [Config.Sole] is set.
func (s *Store) ID() string { return s.id }

// Lease returns a member's lease.
func (s *Snapshot) Lease(uid string) storeinfo.Lease {
	lease, _ := s.tables.Leases.Get(uid)
	return lease
}

// Leases yields the lease of each live member, with its uid.
func (s *Snapshot) Leases() iter.Seq2[string, storeinfo.Lease] { return s.tables.Leases.Scan }

// Replica returns a replica's record.
func (s *Snapshot) Replica(id string) storeinfo.Replica {
	replica, _ := s.tables.Replicas.Get(id)
	return replica
}

// Replicas returns the records of all replicas.
func (s *Snapshot) Replicas() []storeinfo.Replica { return s.tables.Replicas.Values() }

// Lease reads a member's lease. Unlike [Tx.Member], it is guarded on the keepers too.
func (tx *Tx) Lease(uid string) storeinfo.Lease {
	tx.read(keys.Lease(uid))
	return tx.snapshot.Lease(uid)
}

// PutLease writes a member's lease, and detaches it from any etcd lease. With no keepers it ends the lease instead.
// Unless the uid is new, read the lease first, or a dead member could come back.
func (tx *Tx) PutLease(uid string, keepers []string) {
	if len(keepers) == 0 {
		tx.delete(keys.Lease(uid))
		return
	}
	tx.put(keys.Lease(uid), &storev1.Lease{Keepers: keepers})
}

// Replica reads a replica's record.
func (tx *Tx) Replica(id string) storeinfo.Replica {
	tx.read(keys.Replica(id))
	return tx.snapshot.Replica(id)
}

// PutReplica writes a replica's record.
func (tx *Tx) PutReplica(id string, r *storev1.Replica) { tx.put(keys.Replica(id), r) }

// DeleteReplica removes a replica's record.
func (tx *Tx) DeleteReplica(id string) { tx.delete(keys.Replica(id)) }
