package reconcile

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// newSpacePass returns a pass that keeps etcd's history and its file from growing without end.
func (r *Reconciler) newSpacePass() pass {
	if r.cfg.Compaction == 0 {
		return func(context.Context, *store.Snapshot) error { return nil }
	}
	history, file := &compactor{Config: r.cfg}, &defragmenter{Config: r.cfg}
	warn := every(time.Minute, r.newSharingWarning())
	return func(ctx context.Context, s *store.Snapshot) error {
		if !r.cfg.Sole && !r.cfg.Node {
			_ = warn(ctx, s) // An etcd user who may read only the store cannot tell, and the pass must go on.
		}
		if err := history.compact(ctx, s); err != nil || !r.cfg.Sole {
			return err
		}
		return file.defragment(ctx, s)
	}
}

// newSharingWarning returns a pass that warns, once, if others keep keys in the etcd that is being compacted.
func (r *Reconciler) newSharingWarning() pass {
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
	seen      []revisionAt // oldest first
	compacted int64
}

// revisionAt is the revision that etcd had at some time.
type revisionAt struct {
	at       time.Time
	revision int64
}

func (c *compactor) compact(ctx context.Context, s *store.Snapshot) error {
	keep, now := rules.HistoryToKeep(c.Store.Space(), c.Compaction), time.Now()
	c.seen = append(c.seen, revisionAt{now, s.Revision})
	if now.Sub(c.seen[0].at) < keep+keep/5 {
		return nil
	}
	var through int64
	for now.Sub(c.seen[0].at) >= keep { // The newest one is never that old.
		through = c.seen[0].revision
		c.seen = c.seen[1:]
	}
	// etcd counts freed pages only at a commit that no reader overlaps, and an idle store makes none. Compacting again does.
	if through <= c.compacted && !storeinfo.Tight(c.Store.Space()) {
		return nil
	}
	if err := c.Store.Compact(ctx, through); err != nil {
		return err
	}
	c.compacted = through
	return nil
}
