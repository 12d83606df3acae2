package decide

import (
	"cmp"
	"context"
	"time"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Rule decides on the i-th of several settled records, and reports whether it must be
// stored. It may refuse as well, which counts once the record is.
type Rule func(i int, tx *Tx, r read.Record, now time.Time) (changed bool, err error)

// Result is what came of applying a rule to a record.
type Result struct {
	Record   read.Record // as the rule left it
	Changed  bool        // by the rule
	Tx       *Tx         // nil if the store could not be read
	Err      error       // the rule's refusal, or why nothing could be decided
	Revision int64       // of all that the decision wrote, or 0

	saved bool
}

// committedAt gives the record the revision that stored it, and the token that follows from that. Zero means that none did.
func (r *Result) committedAt(revision int64) {
	if revision != 0 {
		r.Record.Revision = revision
		r.Tx.Snapshot().SpellOut(r.Record.Record.Record, revision)
	}
}

// Apply applies a rule to each of n objects, each by itself.
func (d *Decider) Apply(ctx context.Context, n int, object func(i int) api.Object, rule Rule) []Result {
	return d.Take(ctx, n, func(i int, tx *Tx, now time.Time) (read.Record, bool, error) {
		r := tx.Load(object(i), now)
		changed, refusal := rule(i, tx, r, now)
		return r, changed, refusal
	})
}

// Step is a [Rule] that loads its record by itself, since it has to choose it.
type Step func(i int, tx *Tx, now time.Time) (r read.Record, changed bool, err error)

// Take takes n steps, each by itself.
func (d *Decider) Take(ctx context.Context, n int, step Step) []Result {
	results, admission := make([]Result, n), d.admission()
	outcomes := d.Each(ctx, n, func(i int, tx *Tx, now time.Time) error {
		r, changed, refusal := step(i, tx, now)
		if changed {
			if err := admit(&admission, tx, r, r.Loaded.Owner); err != nil {
				results[i] = Result{Record: r}
				return err
			}
		}
		saves := changed || rules.Tentative(r.Record)
		if saves {
			tx.Save(r, now)
		}
		results[i] = Result{Record: r, Changed: changed, Err: refusal, saved: saves}
		return nil
	})
	for i := range outcomes {
		results[i].Tx, results[i].Revision = outcomes[i].Tx, outcomes[i].Revision
		results[i].Err = cmp.Or(outcomes[i].Err, results[i].Err)
		if results[i].saved {
			results[i].committedAt(outcomes[i].Revision)
		}
	}
	return results
}

// ApplyTo applies a rule to one object.
func (d *Decider) ApplyTo(ctx context.Context, object api.Object, rule func(tx *Tx, r read.Record, now time.Time) (bool, error)) Result {
	return d.Apply(ctx, 1, func(int) api.Object { return object },
		func(_ int, tx *Tx, r read.Record, now time.Time) (bool, error) { return rule(tx, r, now) })[0]
}

// ApplyAll applies a rule to each of n objects in one transaction. If it refuses any of them, nothing is written.
func (d *Decider) ApplyAll(ctx context.Context, n int, object func(i int) api.Object, rule Rule) (results []Result, refused bool, err error) {
	results = make([]Result, n)
	var changed map[store.Key]bool
	o := d.One(ctx, func(tx *Tx, now time.Time) error {
		// An object that is named twice has one record, and the second item sees the first.
		records, admission := make(map[store.Key]read.Record, n), d.admission()
		changed = make(map[store.Key]bool, n)
		refused = false
		for i := range n {
			r, seen := records[store.ObjectKey(object(i))]
			if !seen {
				r = tx.Load(object(i), now)
				records[r.Key] = r
			}
			owner := r.Agent
			result := Result{Record: r, Tx: tx}
			result.Changed, result.Err = rule(i, tx, r, now)
			if result.Changed && result.Err == nil {
				result.Err = admit(&admission, tx, r, owner)
			}
			results[i] = result
			changed[r.Key] = changed[r.Key] || result.Changed
			refused = refused || result.Err != nil
		}
		for key, r := range records {
			if changed[key] && !refused {
				tx.Save(r, now)
			}
		}
		if size := tx.Size(); size > api.MaxAtomicBytes {
			return api.OverLimit("items", "would take %d bytes to store and the limit for an atomic batch is %d; split it, or shorten the configs",
				size, api.MaxAtomicBytes)
		}
		return nil
	})
	if o.Err != nil {
		return nil, false, o.Err
	}
	for i := range results {
		if changed[results[i].Record.Key] {
			results[i].committedAt(o.Revision)
		}
	}
	return results, refused, nil
}

func (d *Decider) admission() rules.Admission {
	return rules.Admission{Quotas: d.Quotas, Space: d.Store.Space()}
}

func admit(a *rules.Admission, tx *Tx, r read.Record, formerOwner string) error {
	return a.Admit(read.StoredClaims{Snapshot: tx.Snapshot()}, r.Record, formerOwner, r.Revision != 0)
}

// NeedsRewrite reports whether [Decider.Rewrite] would store a record.
func (d *Decider) NeedsRewrite(s *store.Snapshot, entry *store.Entry, now time.Time) bool {
	r := d.Records.Settled(s, entry, now)
	return r.Unstored || entry.DrainOverdue(now) || entry.ReservationOverdue(now) || rules.Place(s, r.Record, now)
}

// Rewrite stores the records that differ from how they read, so that watchers hear of
// it. It also ends the drains and reservations that are overdue, and makes the grants that are due.
func (d *Decider) Rewrite(ctx context.Context, keys []store.Key) error {
	timedOut := make([]bool, len(keys))
	outcomes := d.Each(ctx, len(keys), func(i int, tx *Tx, now time.Time) error {
		r := tx.Load(keys[i].Object(), now)
		timedOut[i] = tx.Entry(r.Key).DrainOverdue(now) && rules.TimeOut(r.Record, now)
		ranOut := !tx.OnHold() && tx.Entry(r.Key).ReservationOverdue(now) && rules.EndReservation(r.Record, now)
		if r.Unstored || timedOut[i] || ranOut || rules.Place(tx, r.Record, now) {
			tx.Save(r, now)
		}
		return nil
	})
	for i := range outcomes {
		if timedOut[i] && outcomes[i].Err == nil && d.DrainTimedOut != nil {
			d.DrainTimedOut()
		}
	}
	return FirstError(outcomes)
}
