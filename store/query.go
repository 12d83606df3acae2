package store

import (
	"iter"
	"strings"
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/index"
	"github.com/tenure-cp/tenure/store/internal/keys"
)

// Entry returns an object's record, or nil.
func (s *Snapshot) Entry(key Key) *Entry {
	e, _ := s.objects.all.Get(&Entry{Key: key})
	return e
}

// Query selects records by what is stored in them. Its zero value selects all.
type Query struct {
	Agent      string // the owner or the successor
	HolderUID  string
	PolicyName string // in any namespace
	Prefix     Key    // from ObjectPrefix
	After      Key
}

// Entries yields, in order of key, the records in the narrowest index that q
// allows. That may be more than q selects.
func (s *Snapshot) Entries(q Query) iter.Seq[*Entry] {
	tree := s.objects.all
	switch {
	case q.HolderUID != "":
		tree = s.objects.byHolder.Tree(q.HolderUID)
	case q.PolicyName != "":
		tree = s.objects.byPolicy.Tree(q.PolicyName)
	case q.Agent != "":
		tree = s.objects.byAgent.Tree(q.Agent)
	}
	return func(yield func(*Entry) bool) {
		if tree != nil {
			tree.Ascend(&Entry{Key: Key(keys.FirstAfter(string(q.Prefix), string(q.After)))}, func(e *Entry) bool {
				return e.Key.in(q.Prefix) && yield(e)
			})
		}
	}
}

// Holders yields the uid of every member, live or not, that a record names as its holder.
func (s *Snapshot) Holders() iter.Seq[string] { return s.objects.byHolder.All() }

// UnownedBefore yields the records that have had no owner and no reporter since before t, oldest first.
func (s *Snapshot) UnownedBefore(t time.Time) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		s.objects.unowned.Scan(func(e *Entry) bool { return e.since < t.UnixMilli() && yield(e) })
	}
}

// Draining yields the records that are stored as draining.
func (s *Snapshot) Draining() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		more := true
		for uid := range s.objects.draining.All() {
			s.objects.draining.Tree(uid).Scan(func(e *Entry) bool {
				more = yield(e)
				return more
			})
			if !more {
				return
			}
		}
	}
}

// OverdueReservations yields the records whose reservation has run out.
func (s *Snapshot) OverdueReservations(now time.Time) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		s.objects.reserved.Scan(func(e *Entry) bool { return e.ReservationOverdue(now) && yield(e) })
	}
}

// NoticeRevision returns the newest revision at which one of a member's draining claims began to drain.
func (s *Snapshot) NoticeRevision(uid string) (revision int64) {
	if tree := s.objects.draining.Tree(uid); tree != nil {
		tree.Scan(func(e *Entry) bool {
			revision = max(revision, e.clock.revision)
			return true
		})
	}
	return revision
}

// ShortestDrain returns the shortest timeout among a member's draining claims, or 0 if it has none.
func (s *Snapshot) ShortestDrain(uid string) (timeout time.Duration) {
	if tree := s.objects.draining.Tree(uid); tree != nil {
		tree.Scan(func(e *Entry) bool {
			if timeout == 0 || e.clock.timeout < timeout {
				timeout = e.clock.timeout
			}
			return true
		})
	}
	return timeout
}

// Holding reports whether any stored record names a member as its holder.
func (s *Snapshot) Holding(uid string) bool { return s.objects.byHolder.Tree(uid) != nil }

// ClaimCount returns how many stored records name an agent as their owner or successor.
func (s *Snapshot) ClaimCount(agent string) int {
	if tree := s.objects.byAgent.Tree(agent); tree != nil {
		return tree.Len()
	}
	return 0
}

// Count is how many stored records have one summary.
type Count struct {
	Summary
	Records int
	Weight  int64 // their sum
}

// Tally counts the stored records by summary, in no order. The counts are at least
// as new as the snapshot.
func (s *Snapshot) Tally() []Count {
	return index.Counts(s.objects.tally, func(summary Summary, sum index.Sum) Count { return Count{summary, sum.Records, sum.Weight} })
}

// Region yields the records in a region. It seeks past those outside, so it costs a
// look-up for each cluster and namespace that it cannot rule out, and not for each object.
func (s *Snapshot) Region(r *storev1.Region) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for cluster := range s.folders(ObjectPrefix(r.GetGroup(), r.GetKind()), r.GetCluster()) {
			for namespace := range s.folders(cluster, r.GetNamespace()) {
				if r.GetName() != "" {
					if e := s.Entry(namespace + Key(keys.Escape(r.GetName()))); e != nil && !yield(e) {
						return
					}
					continue
				}
				for e := range s.Entries(Query{Prefix: namespace}) {
					if !yield(e) {
						return
					}
				}
			}
		}
	}
}

// folders yields the prefixes one level below parent: that of only, or all if it is empty.
func (s *Snapshot) folders(parent Key, only string) iter.Seq[Key] {
	return func(yield func(Key) bool) {
		if only != "" {
			yield(parent + Key(keys.Escape(only)) + "/")
			return
		}
		first := s.firstEntry(Query{Prefix: parent})
		for first != nil {
			part, _, _ := strings.Cut(string(first.Key[len(parent):]), "/")
			folder := parent + Key(part) + "/"
			if !yield(folder) {
				return
			}
			// UTF-8 never has the byte 0xff, so this skips every key in the folder.
			first = s.firstEntry(Query{Prefix: parent, After: folder + "\xff"})
		}
	}
}

func (s *Snapshot) firstEntry(q Query) *Entry {
	for e := range s.Entries(q) {
		return e
	}
	return nil
}
