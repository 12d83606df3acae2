package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// record is an object's record on its way through a decision.
type record struct {
	rules.Record
	key      store.Key
	revision int64 // of the stored version, or 0 if there is none
	unstored bool  // settling changed it
	noPuts   bool  // etcd is full, and takes only deletes
}

// stored returns a record as it is stored. The entry may be nil.
func stored(s *store.Snapshot, key store.Key, object api.Object, entry *store.Entry) record {
	r := record{Record: rules.NewRecord(object, s.Decode(entry)), key: key}
	if entry != nil {
		r.revision = entry.Revision
	}
	return r
}

// settled returns an entry's record as it stands, for a read.
func (e *Engine) settled(s *store.Snapshot, entry *store.Entry, now time.Time) record {
	r := stored(s, entry.Key, entry.Key.Object(), entry)
	r.Policies = e.policies.at(s)
	r.unstored = rules.Settle(s, r.Record, now)
	return r
}

// load returns an object's record as it stands, and guards tx on all that went into it.
func (e *Engine) load(tx *store.Tx, object api.Object, now time.Time) record {
	key := store.ObjectKey(object)
	r := stored(tx.Snapshot(), key, object, tx.Entry(key))
	if r.Policies = e.policies.at(tx.Snapshot()); r.Facts != nil {
		tx.PolicySet()
	}
	r.unstored = rules.Settle(tx, r.Record, now)
	r.noPuts = e.store.Space().Alarmed
	return r
}

// save writes the record, with what follows from the change that was made to it.
func (r record) save(tx *store.Tx, now time.Time) {
	rules.Settle(tx, r.Record, now)
	rules.Place(tx, r.Record, now)
	if r.noPuts && r.revision != 0 && r.Agent == "" && !r.Reported() {
		// Freeing claims is the way out of a full store, so it must work there, at the cost of their history.
		tx.DeleteRecord(r.key)
		return
	}
	tx.PutRecord(r.key, r.Record.Record)
}

// rule decides on the i-th of several settled records, and reports whether it must be
// stored. It may refuse as well, which counts once the record is.
type rule func(i int, tx *store.Tx, r record, now time.Time) (changed bool, err error)

// ruled is a record after a rule was applied to it.
type ruled struct {
	record
	changed bool // by the rule
	outcome outcome
}

// apply applies a rule to each of n objects, each by itself.
func (e *Engine) apply(ctx context.Context, n int, object func(i int) api.Object, decide rule) []ruled {
	results, room := make([]ruled, n), e.room()
	outcomes := e.decideEach(ctx, n, func(i int, tx *store.Tx, now time.Time) error {
		r := e.load(tx, object(i), now)
		results[i].record = r
		owner := r.Agent
		results[i].changed, results[i].outcome.err = decide(i, tx, r, now)
		if results[i].changed {
			if err := room.admit(tx.Snapshot(), r, owner); err != nil {
				results[i].changed = false
				return err
			}
		}
		if results[i].changed || rules.Tentative(r.Record) {
			r.save(tx, now)
		}
		return nil
	})
	for i, o := range outcomes {
		o.err = cmp.Or(o.err, results[i].outcome.err)
		results[i].outcome = o
	}
	return results
}

// applyTo applies a rule to one object.
func (e *Engine) applyTo(ctx context.Context, object api.Object, decide func(tx *store.Tx, r record, now time.Time) (bool, error)) ruled {
	return e.apply(ctx, 1, func(int) api.Object { return object },
		func(_ int, tx *store.Tx, r record, now time.Time) (bool, error) { return decide(tx, r, now) })[0]
}

// claim returns the claim that the rule left, or why there is none.
func (r ruled) claim() (*tenurev1.Claim, error) { return r.presentWith(new(presenter)) }

func (r ruled) presentWith(p *presenter) (*tenurev1.Claim, error) {
	if r.outcome.err != nil {
		return nil, r.outcome.err
	}
	snapshot := r.outcome.tx.Snapshot()
	if r.outcome.revision != 0 {
		r.revision = r.outcome.revision
		snapshot.SpellOut(r.Record.Record, r.revision)
	}
	return p.claim(snapshot, r.record), nil
}
