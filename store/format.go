package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/format"
)

func (cfg Config) newestFormat() int32 {
	if cfg.KeepFormat {
		return format.Oldest
	}
	return format.Version
}

// openFormat sets up an empty store, or checks the format of the one that is there.
func (s *Store) openFormat(ctx context.Context, cfg Config) error {
	if err := format.EnsureMeta(ctx, s.keyspace, s.newestFormat); err != nil {
		return err
	}
	if !cfg.Sole || cfg.KeepFormat {
		return nil
	}
	// A full store must open, since only a server can make room in it. Its format is raised later.
	if err := s.RaiseFormat(ctx); err != nil && !errors.Is(err, ErrFull) {
		return err
	}
	return nil
}

// Format returns the version of the stored format.
func (s *Snapshot) Format() int32 { return s.tables.Meta.GetFormat() }

// MayRaiseFormat reports whether the store is in an older format than this replica and all others in the election agree to.
func (s *Store) MayRaiseFormat(at *Snapshot) bool {
	if at.Format() >= s.newestFormat {
		return false
	}
	// A full etcd takes no candidates. An election without this replica may be missing others too.
	if s.id != soleID && !at.InElection(s.id) {
		return false
	}
	return !slices.ContainsFunc(at.tables.Candidates.Values(), func(c *storev1.Candidate) bool { return c.GetFormat() < s.newestFormat })
}

// RaiseFormat takes the store to this release's format. A replica of an older release exits when it sees that.
func (s *Store) RaiseFormat(ctx context.Context) error {
	if err := format.Raise(ctx, s.keyspace); err != nil {
		return fmt.Errorf("raise the format to version %d: %w", format.Version, err)
	}
	return nil
}
