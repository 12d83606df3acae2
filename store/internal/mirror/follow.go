package mirror

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/format"
	"github.com/tenure-cp/tenure/store/internal/wait"
)

// failedLoadPause is the wait after a load that failed, which is too costly to repeat at once.
const failedLoadPause = time.Second

// ErrRewound means that etcd has lost revisions that the mirror has seen.
var ErrRewound = errors.New("etcd's revision has gone back, so it was restored from a snapshot and tokens could repeat; " +
	"run \"tenure restore --new-epoch\"")

var errNewEpoch = errors.New("the store has begun a new epoch")

// workingCopy is a draft, and the revision up to which it has every change.
type workingCopy[S, C any] struct {
	Draft[S, C]
	revision int64
}

// keepFollowing loads the store and follows it, and begins again whenever that fails.
//
// If etcd only gave no answer, the copy is still good, and a new watch carries on from its revision.
// After any other failure, such as a compaction past the watch or a new epoch, the store is loaded again.
//
// If etcd's revision has gone back, etcd was restored from a snapshot. Tokens are made of revisions, so
// they would repeat. The mirror then refuses to load that epoch, and stays not ready until there is another.
func (m *Mirror[S, C]) keepFollowing(ctx context.Context) error {
	var (
		working      *workingCopy[S, C] // nil when the store must be loaded
		rewoundEpoch uint64             // 0 if there is none
		lastLogged   string
	)
	for {
		var err error
		if working == nil {
			working, err = load(ctx, m.keyspace, m.model, rewoundEpoch)
			if err == nil {
				m.recent.reset(working.revision)
			}
		}
		if err == nil {
			err = m.follow(ctx, working)
		}
		if m.Latest() != nil {
			lastLogged = ""
			m.publish(nil, 0, nil)
		}
		if _, newer := errors.AsType[*format.TooNewError](err); newer {
			return err
		}
		if ctx.Err() != nil {
			return nil
		}
		if err.Error() != lastLogged {
			lastLogged = err.Error()
			m.log.Warn("not ready: lost touch with the store", "error", err)
		}
		if errors.Is(err, ErrRewound) && working != nil {
			rewoundEpoch = working.Epoch()
		}
		pause := etcd.RetryPause
		if !errors.Is(err, etcd.ErrUnavailable) {
			if working == nil {
				pause = failedLoadPause
			}
			working = nil
		}
		wait.Sleep(ctx, pause)
	}
}

// follow applies etcd's changes to the copy until that fails. It publishes nothing
// until the copy has reached the revision that etcd was at when it began.
func (m *Mirror[S, C]) follow(ctx context.Context, working *workingCopy[S, C]) error {
	start, err := m.keyspace.Position(ctx)
	if err != nil {
		return err
	}
	if start.Revision < working.revision {
		return ErrRewound
	}
	select {
	case <-m.dropWatch: //nolint:errcheck // It was about the watch before.
	default:
	}

	feed := startFeed(ctx, m.keyspace, feedOptions{after: working.revision, askProgress: m.askProgress})
	defer feed.close()
	stallCheck := time.NewTicker(stallTimeout / 5)
	defer stallCheck.Stop()
	m.etcdRevision.Store(start.Revision)
	var changes []C
	published := false
	for {
		if !published && working.revision >= start.Revision {
			m.publish(working.Freeze(working.revision), working.revision, changes)
			published = true
		}
		select {
		case err := <-m.dropWatch:
			return err
		case <-stallCheck.C:
			feed.replaceIfStalled(ctx, m.etcdRevision.Load())
		case resp, open := <-feed.responses():
			events, err := feed.accept(resp, open)
			if err != nil {
				return err
			}
			if feed.revision == working.revision {
				continue
			}
			if changes, err = m.apply(working, events, feed.revision); err != nil {
				return err
			}
			published = false
		}
	}
}

// apply takes the copy to a revision, given the events that lead there.
func (m *Mirror[S, C]) apply(working *workingCopy[S, C], events []*clientv3.Event, revision int64) ([]C, error) {
	epoch := working.Epoch()
	changes := make([]C, 0, len(events))
	for _, event := range events {
		change, err := working.Apply(m.keyspace.KeyOf(event.Kv), event.Kv)
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	if working.Epoch() != epoch {
		return nil, errNewEpoch
	}
	working.revision = revision
	m.recent.add(changes)
	return changes, nil
}

// DropWatch makes the mirror give up its watch, and recover as if that had failed with err.
func (m *Mirror[S, C]) DropWatch(err error) {
	select {
	case m.dropWatch <- err:
	default:
	}
}
