// Package read finds records in a snapshot of the store. It writes nothing, and never waits.
//
// A stored record may be out of date, because its holder has died or a policy has changed
// since. So most readers want it settled: as [rules.Settle] leaves it.
package read

import (
	"cmp"
	"iter"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// Record is a private copy of an object's record.
type Record struct {
	rules.Record
	Key      store.Key
	Revision int64 // of the stored version, or 0 if there is none
	Unstored bool  // settling changed it
	// Loaded are the agents that it named when [Reader.Load] returned it.
	Loaded rules.Parties
}

// ChangedAt returns the revision of the last write that changed the stored version, or 0 if there is none.
func (r Record) ChangedAt() int64 { return cmp.Or(r.UnchangedSince, r.Revision) }

// Decode returns a record as it is stored, without the policies. The entry may be nil.
func Decode(s *store.Snapshot, key store.Key, object api.Object, entry *store.Entry) Record {
	r := Record{Record: rules.NewRecord(object, s.Decode(entry)), Key: key}
	if entry != nil {
		r.Revision = entry.Revision
	}
	return r
}

// AppliedConfig returns the config that the object's holder gets, or nil.
func (r Record) AppliedConfig(s *store.Snapshot) []byte {
	if r.ConfigId != "" {
		return s.Config(r.ConfigId)
	}
	return r.Config
}

// Reader pairs records with the policies of their snapshot. Its zero value is ready, and safe for concurrent use.
type Reader struct {
	policies policyCache
}

// Policies returns a snapshot's policies, indexed.
func (rd *Reader) Policies(s *store.Snapshot) *rules.Policies { return rd.policies.at(s) }

// AsStored returns an entry's record as it is stored.
func (rd *Reader) AsStored(s *store.Snapshot, entry *store.Entry) Record {
	r := Decode(s, entry.Key, entry.Key.Object(), entry)
	r.Policies = rd.Policies(s)
	return r
}

// Settled returns an entry's record as it stands.
func (rd *Reader) Settled(s *store.Snapshot, entry *store.Entry, now time.Time) Record {
	r := rd.AsStored(s, entry)
	r.Unstored = rules.Settle(s, r.Record, now)
	return r
}

// Load returns an object's record as it stands, and guards tx on all that went into it.
func (rd *Reader) Load(tx *store.Tx, object api.Object, now time.Time) Record {
	key := store.ObjectKey(object)
	r := Decode(tx.Snapshot(), key, object, tx.Entry(key))
	r.Policies = rd.Policies(tx.Snapshot())
	if r.Facts != nil {
		tx.ReadPoliciesFor(object)
	}
	r.Unstored = rules.Settle(tx, r.Record, now)
	r.Loaded = r.Parties()
	return r
}

// WithoutUnstoredDrain returns what to show of a settled record when nothing is going to be written.
// A drain begins when it is stored. If its cause passes before that, there never was one, so nobody may be told of it earlier.
func (rd *Reader) WithoutUnstoredDrain(s *store.Snapshot, r Record) Record {
	if r.Drain == nil || r.Drain.Revision != 0 {
		return r
	}
	return rd.AsStored(s, s.Entry(r.Key))
}

// Pending reports whether a claim waits for its policy's config.
func Pending(s *store.Snapshot, summary store.Summary) bool {
	return summary.Policy.Name != "" && rules.Pending(summary, s.Policy(summary.Policy))
}

// ReportedIn yields, each once, the records in these regions that are reported, which are all that policies match.
func ReportedIn(s *store.Snapshot, regions []*storev1.Region) iter.Seq[*store.Entry] {
	return func(yield func(*store.Entry) bool) {
		for i, region := range regions {
			for entry := range s.Region(region) {
				if !entry.Summary().Reported || i > 0 && rules.InRegions(regions[:i], entry.Key.Object()) {
					continue
				}
				if !yield(entry) {
					return
				}
			}
		}
	}
}

// StoredClaims makes a snapshot a [rules.StoredClaims].
type StoredClaims struct{ *store.Snapshot }

// HeldBy yields the records that name a member as their holder.
func (s StoredClaims) HeldBy(uid string) iter.Seq[storeinfo.Summary] {
	return func(yield func(storeinfo.Summary) bool) {
		for entry := range s.Entries(store.Query{HolderUID: uid}) {
			if !yield(entry.Summary()) {
				return
			}
		}
	}
}
