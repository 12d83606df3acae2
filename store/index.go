package store

import (
	"iter"
	"time"
	"unique"

	"github.com/tidwall/btree"
)

// Every published snapshot makes the next write copy a path of each tree, so
// nodes are kept small.
const treeDegree = 16

// objectIndex holds the objects' records, and the ways to find them.
type objectIndex struct {
	all      *btree.BTreeG[*Entry]
	hint     *btree.PathHint // where the last write went, since the keys of a batch tend to be close
	byAgent  groups          // under its owner, and under its successor
	draining groups          // by holder
	byPolicy groups          // by name alone
	tally    *tally
	byHolder groups
	unowned  *btree.BTreeG[*Entry] // and not reported, oldest first
}

func newObjectIndex() objectIndex {
	return objectIndex{
		all:      newTree(keyOrder),
		hint:     &btree.PathHint{},
		byAgent:  newGroups(),
		byHolder: newGroups(),
		draining: newGroups(),
		byPolicy: newGroups(),
		tally:    &tally{counts: map[unique.Handle[Summary]]int{}},
		unowned: newTree(func(a, b *Entry) bool {
			return a.since < b.since || a.since == b.since && a.Key < b.Key
		}),
	}
}

func keyOrder(a, b *Entry) bool { return a.Key < b.Key }

func newTree(less func(a, b *Entry) bool) *btree.BTreeG[*Entry] {
	return btree.NewBTreeGOptions(less, btree.Options{Degree: treeDegree, NoLocks: true})
}

func (x objectIndex) freeze() objectIndex {
	return objectIndex{
		all: x.all.Copy(), byAgent: x.byAgent.freeze(), byHolder: x.byHolder.freeze(), draining: x.draining.freeze(), unowned: x.unowned.Copy(),
		byPolicy: x.byPolicy.freeze(), tally: x.tally,
	}
}

// replace stores next under key, or deletes the key if next is nil. It returns what was there.
func (x objectIndex) replace(key Key, next *Entry) (prev *Entry) {
	if next == nil {
		prev, _ = x.all.Delete(&Entry{Key: key})
	} else {
		prev, _ = x.all.SetHint(next, x.hint)
	}
	was, is := prev.Summary(), next.Summary()
	if prev != nil && was.Agent == "" && !was.Reported {
		x.unowned.Delete(prev)
	}
	if next != nil && is.Agent == "" && !is.Reported {
		x.unowned.Set(next)
	}
	x.byAgent.move(prev, names{was.Agent, was.Successor}, next, names{is.Agent, is.Successor})
	x.byHolder.move(prev, names{was.HolderUID}, next, names{is.HolderUID})
	x.byPolicy.move(prev, names{was.Policy.Name}, next, names{is.Policy.Name})
	x.tally.move(prev, next)
	x.draining.move(prev, was.drainer(), next, is.drainer())
	if was.Draining && is.Draining && prev.drain.revision == next.drain.revision {
		next.drain = prev.drain // a change of successor does not restart the clock
	}
	return prev
}

func (s Summary) drainer() names {
	if !s.Draining {
		return names{}
	}
	return names{s.HolderUID}
}

// entry returns an object's record, or nil.
func (s *Snapshot) entry(key Key) *Entry {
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
		tree = s.objects.byHolder.tree(q.HolderUID)
	case q.PolicyName != "":
		tree = s.objects.byPolicy.tree(q.PolicyName)
	case q.Agent != "":
		tree = s.objects.byAgent.tree(q.Agent)
	}
	return func(yield func(*Entry) bool) {
		if tree != nil {
			tree.Ascend(&Entry{Key: firstAfter(q.Prefix, q.After)}, func(e *Entry) bool {
				return e.Key.in(q.Prefix) && yield(e)
			})
		}
	}
}

// Holders yields the uid of every member, live or not, that a record names as its holder.
func (s *Snapshot) Holders() iter.Seq[string] { return s.objects.byHolder.all() }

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
		for uid := range s.objects.draining.all() {
			s.objects.draining.tree(uid).Scan(func(e *Entry) bool { more = yield(e); return more })
			if !more {
				return
			}
		}
	}
}

// NoticeRevision returns the newest revision at which one of a member's draining claims began to drain.
func (s *Snapshot) NoticeRevision(uid string) (revision int64) {
	if tree := s.objects.draining.tree(uid); tree != nil {
		tree.Scan(func(e *Entry) bool { revision = max(revision, e.drain.revision); return true })
	}
	return revision
}

// ShortestDrain returns the shortest timeout among a member's draining claims, or 0 if it has none.
func (s *Snapshot) ShortestDrain(uid string) (timeout time.Duration) {
	if tree := s.objects.draining.tree(uid); tree != nil {
		tree.Scan(func(e *Entry) bool {
			if timeout == 0 || e.drain.timeout < timeout {
				timeout = e.drain.timeout
			}
			return true
		})
	}
	return timeout
}

// Holding reports whether any stored record names a member as its holder.
func (s *Snapshot) Holding(uid string) bool { return s.objects.byHolder.tree(uid) != nil }

// ClaimCount returns how many stored records name an agent as their owner or successor.
func (s *Snapshot) ClaimCount(agent string) int {
	if tree := s.objects.byAgent.tree(agent); tree != nil {
		return tree.Len()
	}
	return 0
}
