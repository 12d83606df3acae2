package engine

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// A storm of refusals must not become a storm of writes, so counts are stored now
// and then, and those of new conflicts are dropped past a limit.
const (
	conflictFlushInterval = 2 * time.Second
	maxUnstoredConflicts  = 2_000
)

// conflictCounts are the conflicts that this replica has seen since it last stored them.
type conflictCounts struct {
	mu    sync.Mutex
	byKey map[store.Key]*storev1.Conflict
}

// countConflict counts what came of a member's acquire, if that is a conflict.
func (e *Engine) countConflict(uid string, result decide.Result) {
	refusal, ok := errors.AsType[*api.Error](result.Err)
	if !ok {
		return
	}
	member, _ := result.Tx.Snapshot().Member(uid)
	if !rules.IsConflict(refusal, member.GetAgent()) {
		return
	}
	if e.observer.Conflict != nil {
		e.observer.Conflict()
	}
	object := result.Record.Object.Whole()
	key := store.ConflictKey(object, refusal.Agent, member.GetAgent(), refusal.Reason)
	counts := &e.conflicts
	counts.mu.Lock()
	defer counts.mu.Unlock()
	c := counts.byKey[key]
	if c == nil {
		if len(counts.byKey) >= maxUnstoredConflicts {
			return
		}
		if counts.byKey == nil {
			counts.byKey = map[store.Key]*storev1.Conflict{}
		}
		c = &storev1.Conflict{Kind: object.Kind, Owner: refusal.Agent, RefusedAgent: member.GetAgent(), Reason: string(refusal.Reason)}
		counts.byKey[key] = c
	}
	c.Count++
	c.LastTime = time.Now().UnixMilli()
}

// storeConflicts adds this replica's counts to the stored ones, until ctx ends.
func (e *Engine) storeConflicts(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(conflictFlushInterval):
		}
		e.conflicts.mu.Lock()
		counts := e.conflicts.byKey
		e.conflicts.byKey = nil
		e.conflicts.mu.Unlock()
		if len(counts) == 0 {
			continue
		}
		keys := slices.Collect(maps.Keys(counts))
		outcomes := e.decider.Each(ctx, len(keys), func(i int, tx *decide.Tx, now time.Time) error {
			if sum := rules.AddConflict(tx.Conflict(keys[i]), counts[keys[i]], tx.Snapshot().ConflictCount(), now); sum != nil {
				tx.PutConflict(keys[i], sum)
			}
			return nil
		})
		if err := decide.FirstError(outcomes); err != nil {
			e.log.Debug("some conflicts were not counted", "error", err)
		}
	}
}

// ExpireConflicts removes those of these conflicts that have expired.
func (e *Engine) ExpireConflicts(ctx context.Context, keys []store.Key) error {
	return decide.FirstError(e.decider.Each(ctx, len(keys), func(i int, tx *decide.Tx, now time.Time) error {
		if c := tx.Conflict(keys[i]); c != nil && rules.ConflictExpired(c, now) {
			tx.DeleteConflict(keys[i])
		}
		return nil
	}))
}

// ConflictFilter selects conflicts. An empty field means any.
type ConflictFilter struct {
	Agent       string     // the owner, or the one that was refused
	Over        api.Object // canonical
	WithAspects bool

	MostFrequentFirst bool
}

func (f ConflictFilter) matches(key store.Key, c *storev1.Conflict, now time.Time) bool {
	if rules.ConflictExpired(c, now) || !read.Allows(f.Agent, c.Owner) && f.Agent != c.RefusedAgent {
		return false
	}
	object := key.Object()
	return read.Allows(f.Over, object) && (f.WithAspects || object.Aspect == f.Over.Aspect)
}

// ListConflicts returns one page of the conflicts that match a filter.
func (e *Engine) ListConflicts(ctx context.Context, f ConflictFilter, page read.Page) (conflicts []*tenurev1.Conflict, next store.Key, err error) {
	snapshot, err := e.decider.Fresh(ctx)
	if err != nil {
		return nil, "", err
	}
	now := time.Now()
	if f.MostFrequentFirst {
		conflicts, next = read.Fill(page, conflictsByCount(snapshot, f, page.After, now))
		return conflicts, next, nil
	}
	conflicts, next = read.Fill(page, func(yield func(store.Key, *tenurev1.Conflict) bool) {
		for key, c := range snapshot.Conflicts(page.After) {
			if f.matches(key, c, now) && !yield(key, present.Conflict(key, c)) {
				return
			}
		}
	})
	return conflicts, next, nil
}

// conflictsByCount yields each conflict under its rank: a key that sorts by falling count, and then by the conflict's own key.
func conflictsByCount(s *store.Snapshot, f ConflictFilter, after store.Key, now time.Time) iter.Seq2[store.Key, *tenurev1.Conflict] {
	type ranked struct {
		rank, key store.Key
		conflict  *storev1.Conflict
	}
	var all []ranked
	for key, c := range s.Conflicts("") {
		rank := store.Key(binary.BigEndian.AppendUint64(nil, ^uint64(c.Count))) + key
		if rank > after && f.matches(key, c, now) {
			all = append(all, ranked{rank, key, c})
		}
	}
	slices.SortFunc(all, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	return func(yield func(store.Key, *tenurev1.Conflict) bool) {
		for _, r := range all {
			if !yield(r.rank, present.Conflict(r.key, r.conflict)) {
				return
			}
		}
	}
}
