package store

import (
	"context"

	"github.com/tenure-cp/tenure/store/internal/election"
	"github.com/tenure-cp/tenure/store/internal/tables"
)

// Campaign runs lead whenever this replica is the elected one, until ctx ends. The
// context that lead gets ends when it no longer is. Two replicas can briefly both
// lead, so the election may save work but must never decide a race.
func (s *Store) Campaign(ctx context.Context, lead func(context.Context)) {
	candidate := election.Candidate{
		Keyspace: s.keyspace,
		Leases:   s.leases,
		Gauge:    s.gauge,
		Latest:   func() *tables.Tables { return tablesOf(s.mirror.Latest()) },
		Await: func(ctx context.Context) (*tables.Tables, error) {
			snapshot, err := s.Snapshot(ctx)
			return tablesOf(snapshot), err
		},
	}
	candidate.Campaign(ctx, lead)
}

func tablesOf(snapshot *Snapshot) *tables.Tables {
	if snapshot == nil {
		return nil
	}
	return &snapshot.tables
}
