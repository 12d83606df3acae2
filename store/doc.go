// Package store is the Tenure server's storage. It keeps the records in etcd, and knows nothing of the rules.
//
// It is not meant for other programs, which should use the API or the package agentclient. Writing
// through it bypasses the rules, and so every guarantee. It exports a name only if the server needs it.
//
// Reads come from an immutable [Snapshot] of a mirror that one watch feeds.
// Writes go through a [Tx], which etcd commits only if everything that it read is
// unchanged. So a stale mirror can cost a retry, but never a wrong write.
//
// This package defines the types that the server reads and writes with. The packages below
// store/internal do the work. Each imports only those that come after it here:
//
//	backup    backups, restores and new epochs
//	election  chooses the replica that does the background work
//	commit    groups transactions, and sends them to etcd
//	mirror    loads the store, follows its changes, and publishes snapshots
//	space     measures, compacts and defragments etcd
//	lease     grants, renews and revokes leases
//	tables    a snapshot's agents, members, policies and conflicts
//	index     the trees in which a snapshot finds the objects' records
//	format    the version of the stored format
//	etcd      the store's prefix, etcd's limits, errors and retries
//	keys      the layout of the keys
//	wait      sleeping and waking
//	backend   the calls to etcd itself
package store
