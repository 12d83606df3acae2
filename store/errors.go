package store

import "github.com/tenure-cp/tenure/store/internal/etcd"

var (
	// ErrConflict means that something a transaction read has changed. Nothing was written.
	ErrConflict = etcd.ErrConflict
	// ErrUnavailable means that etcd gave no answer. A write may have happened, or may yet.
	ErrUnavailable = etcd.ErrUnavailable
	// ErrFull means that etcd is out of space. The write may have happened.
	ErrFull = etcd.ErrFull
	// ErrTooLarge means that a transaction exceeds etcd's limits. Nothing was written.
	ErrTooLarge = etcd.ErrTooLarge
	// ErrLeaseEnded means that a lease has run out or been revoked.
	ErrLeaseEnded = etcd.ErrLeaseEnded
	// ErrCompacted means that the changes asked for are no longer kept.
	ErrCompacted = etcd.ErrCompacted
)
