package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/store/internal/etcd"
)

// replayOutlasts is how long a replay goes on while the mirror is not ready and nothing arrives.
// On a slow link the replay's own traffic can delay the probe that decides readiness.
const replayOutlasts = 4 * etcd.SmallCallTimeout

// Replay passes to take, in order and in whole revisions, the changes after one revision and through
// another, which the mirror must have reached. They come from memory, or else from etcd's history.
func (m *Mirror[S, C]) Replay(ctx context.Context, after, through int64, take func([]C) error) error {
	if after >= through {
		return nil
	}
	if err := m.extendBacklog(ctx, after); err != nil {
		return err
	}
	if changes, ok := m.recent.between(after, through); ok {
		return take(changes)
	}
	return m.readHistory(ctx, after, through, take)
}

var errNoRoom = errors.New("the changes do not fit in the backlog")

// extendBacklog makes the backlog reach back to a revision, if it has the room.
//
// A replica that has just started has no backlog, and in a rolling restart thousands of watchers resume
// there at once. A watch of history for each would overwhelm etcd. So one reads it, and the rest wait.
func (m *Mirror[S, C]) extendBacklog(ctx context.Context, after int64) error {
	if start, room := m.recent.start(); start <= after || room <= 0 {
		return nil
	}
	select {
	case m.extending <- struct{}{}:
		defer func() { <-m.extending }()
	case <-ctx.Done():
		return etcd.Classify(ctx.Err())
	}
	start, room := m.recent.start()
	if start <= after || room <= 0 {
		return nil
	}
	var earlier []C
	total := 0
	err := m.readHistory(ctx, after, start, func(changes []C) error {
		for i := range changes {
			_, bytes := m.model.Describe(&changes[i])
			total += bytes
		}
		if total > room {
			return errNoRoom
		}
		earlier = append(earlier, changes...)
		return nil
	})
	if errors.Is(err, errNoRoom) {
		m.recent.markFull()
		return nil
	}
	if err == nil {
		m.recent.prepend(after, start, earlier, total)
	}
	return err
}

// readHistory is [Mirror.Replay] from etcd.
func (m *Mirror[S, C]) readHistory(ctx context.Context, after, through int64, take func([]C) error) error {
	feed := startFeed(ctx, m.keyspace, feedOptions{after: after, withPrevious: true})
	defer feed.close()
	lastReady := time.Now()
	for feed.revision < through {
		select {
		case <-time.After(etcd.RetryPause):
			if m.Latest() != nil {
				lastReady = time.Now()
			}
			if time.Since(lastReady) > replayOutlasts {
				return fmt.Errorf("%w: this server has lost touch with it", etcd.ErrUnavailable)
			}
			feed.replaceIfStalled(ctx, through)
		case resp, open := <-feed.responses():
			lastReady = time.Now()
			events, err := feed.accept(resp, open)
			if err != nil {
				return err
			}
			changes, err := m.pastChanges(events, through)
			if err != nil {
				return err
			}
			if err := take(changes); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Mirror[S, C]) pastChanges(events []*clientv3.Event, through int64) (changes []C, err error) {
	var change C
	for _, event := range events {
		if event.Kv.ModRevision > through {
			break
		}
		if change, err = m.model.FromHistory(m.keyspace.KeyOf(event.Kv), event); err != nil {
			return nil, err
		}
		if _, bytes := m.model.Describe(&change); bytes > 0 {
			changes = append(changes, change)
		}
	}
	return changes, nil
}
