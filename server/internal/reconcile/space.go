package reconcile

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure-cp/tenure/store"
)

// As the quota runs out, room for objects matters more than old cursors.
const (
	historyPastHalf = 30 * time.Second
	shortestHistory = time.Second
)

func halfUsed(space store.Space) bool { return space.Quota > 0 && space.Used > space.Quota/2 }

// historyFor returns how much history fits, of what is wanted.
func historyFor(space store.Space, wanted time.Duration) time.Duration {
	switch {
	case space.Alarmed, space.Quota > 0 && space.Used > space.Quota/10*7:
		return min(wanted, shortestHistory)
	case halfUsed(space):
		return min(wanted, historyPastHalf)
	default:
		return wanted
	}
}

// newSpaceKeeper returns a pass that keeps etcd's history and its file from growing without end.
func (r *Reconciler) newSpaceKeeper() pass {
	if r.cfg.Compaction == 0 {
		return func(context.Context, *store.Snapshot) error { return nil }
	}
	history, file := &compactor{Config: r.cfg}, &defragmenter{Config: r.cfg}
	warn := every(time.Minute, r.newSharingWarner())
	return func(ctx context.Context, s *store.Snapshot) error {
		if !r.cfg.Sole {
			_ = warn(ctx, s) // An etcd user who may read only the store cannot tell, and the pass must go on.
		}
		if err := history.compact(ctx, s); err != nil || !r.cfg.Sole {
			return err
		}
		return file.defragment(ctx, s)
	}
}

// newSharingWarner returns a pass that warns, once, if others keep keys in the etcd that is being compacted.
func (r *Reconciler) newSharingWarner() pass {
	warned := false
	return func(ctx context.Context, _ *store.Snapshot) error {
		if warned {
			return nil
		}
		key, err := r.cfg.Store.ForeignKey(ctx)
		if key != "" {
			warned = true
			r.cfg.Logger.Warn("others keep keys in this etcd, and compacting discards their history too; if they need it, or compact it themselves, use --no-compaction",
				"key", fmt.Sprintf("%.80s", key), "compaction", r.cfg.Compaction)
		}
		return err
	}
}

// compactor discards etcd's history once it is old enough.
type compactor struct {
	Config
	seen      []sighting // oldest first
	compacted int64
}

type sighting struct {
	at       time.Time
	revision int64
}

func (c *compactor) compact(ctx context.Context, s *store.Snapshot) error {
	keep, now := historyFor(c.Store.Space(), c.Compaction), time.Now()
	c.seen = append(c.seen, sighting{now, s.Revision})
	if now.Sub(c.seen[0].at) < keep+keep/5 {
		return nil
	}
	var through int64
	for now.Sub(c.seen[0].at) >= keep { // The newest sighting is never that old.
		through, c.seen = c.seen[0].revision, c.seen[1:]
	}
	if through <= c.compacted {
		return nil
	}
	if err := c.Store.Compact(ctx, through); err != nil {
		return err
	}
	c.compacted = through
	return nil
}
