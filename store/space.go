package store

import (
	"context"

	"github.com/tenure-cp/tenure/store/internal/space"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// Space is how full etcd is, in bytes. It is all zero until etcd has said.
type Space storeinfo.Space

// Tight reports whether 80% of the quota is used. The rest is kept for heartbeats, releases and handovers.
func (s Space) Tight() bool { return storeinfo.Tight(s) }

// Space returns how full etcd is, with an estimate of what this replica has written since it asked.
func (s *Store) Space() Space { return s.gauge.Estimate() }

// Compact discards the history of the whole of etcd before a revision.
func (s *Store) Compact(ctx context.Context, revision int64) error {
	return s.gauge.Compact(ctx, revision)
}

// Defragment shrinks the file of an etcd in this process, and lets it take writes again if it was full.
func (s *Store) Defragment(ctx context.Context) error { return s.gauge.Defragment(ctx) }

// ForeignKey returns one of etcd's keys outside the store's prefix, or "" if there is none.
func (s *Store) ForeignKey(ctx context.Context) (string, error) {
	return space.ForeignKey(ctx, s.keyspace)
}
