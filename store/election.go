package store

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/election"
	"github.com/tenure-cp/tenure/store/internal/tables"
)

// Campaign runs lead whenever this replica is the elected one, until ctx ends. The
// context that lead gets ends when it no longer is. Two replicas can briefly both
// lead, so the election may save work but must never decide a race.
func (s *Store) Campaign(ctx context.Context, lead func(context.Context)) {
	value, _ := proto.Marshal(&storev1.Candidate{Replica: s.id, Format: s.newestFormat}) // The ID is valid text.
	candidate := election.Candidate{
		Keyspace: s.keyspace,
		Leases:   s.leases,
		Gauge:    s.gauge,
		Value:    value,
		Latest:   func() *tables.Tables { return tablesOf(s.mirror.Latest()) },
		Await: func(ctx context.Context) (*tables.Tables, error) {
			snapshot, err := s.Snapshot(ctx)
			return tablesOf(snapshot), err
		},
	}
	candidate.Campaign(ctx, lead)
}

// InElection reports whether the replica with this ID has a key in the election.
func (s *Snapshot) InElection(id string) bool {
	return slices.ContainsFunc(s.tables.Candidates.Values(), func(c *storev1.Candidate) bool { return c.GetReplica() == id })
}

func tablesOf(snapshot *Snapshot) *tables.Tables {
	if snapshot == nil {
		return nil
	}
	return &snapshot.tables
}
