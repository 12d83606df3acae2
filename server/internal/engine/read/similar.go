package read

import (
	"iter"
	"slices"
	"time"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// A search for near misses jumps from one kind, cluster or namespace to the next, and never walks over their objects.
// It is only a hint, so in a store with too many of those it gives up.
const (
	maxSimilar        = 3
	maxKindsSearched  = 2000
	maxScopesSearched = 20_000
	maxRecordsSampled = 100 // of one kind, to tell whether it is in use
)

// branches yields the first object below each value of the part that follows parts, such as each kind of a group.
func branches(s *store.Snapshot, parts ...string) iter.Seq[api.Object] {
	return func(yield func(api.Object) bool) {
		query := store.Query{Prefix: store.ObjectPrefix(parts...)}
		for {
			o, found := firstObject(s, query)
			if !found || !yield(o) {
				return
			}
			leading := []string{o.Group, o.Kind, o.Cluster, o.Namespace}[:len(parts)+1]
			query.After = store.ObjectPrefix(leading...) + "\xff" // Keys are UTF-8, which has no such byte.
		}
	}
}

func firstObject(s *store.Snapshot, query store.Query) (_ api.Object, found bool) {
	for entry := range s.Entries(query) {
		return entry.Key.Object(), true
	}
	return api.Object{}, false
}

// kinds returns the canonical group and kind of each kind that has a record.
func kinds(s *store.Snapshot) (found []api.Object) {
	for group := range branches(s) {
		for o := range branches(s, group.Group) {
			found = append(found, api.Object{Group: o.Group, Kind: o.Kind})
			if len(found) == maxKindsSearched {
				return found
			}
		}
	}
	return found
}

// exists reports whether a record, which may be nil, is of an object that is owned or reported.
func exists(entry *store.Entry) bool {
	summary := entry.Summary()
	return summary.Agent != "" || summary.Reported
}

// Similar returns the settled records of the objects that may have been meant by an unknown one, the closest first.
func (rd *Reader) Similar(s *store.Snapshot, unknown api.Object, now time.Time) (found []Record) {
	for o := range nearby(s, unknown.Canonical()) {
		entry := s.Entry(store.ObjectKey(o))
		if !exists(entry) || slices.ContainsFunc(found, func(r Record) bool { return r.Key == entry.Key }) {
			continue
		}
		found = append(found, rd.Settled(s, entry, now))
		if len(found) == maxSimilar {
			break
		}
	}
	return found
}

// nearby yields the objects of the same name and a similar kind: in the same place, then in other clusters, and then in other namespaces.
func nearby(s *store.Snapshot, unknown api.Object) iter.Seq[api.Object] {
	similarKinds := slices.DeleteFunc(kinds(s), func(k api.Object) bool { return !rules.SimilarKinds(k.Kind, unknown.Kind) })
	interpretations := rules.Interpretations(unknown)
	return func(yield func(api.Object) bool) {
		left := maxScopesSearched
		for _, scopes := range [...]func(*store.Snapshot, api.Object) iter.Seq[api.Object]{sameScope, otherClusters, otherNamespaces} {
			for _, kind := range similarKinds {
				for _, meant := range interpretations {
					meant.Group, meant.Kind = kind.Group, kind.Kind
					for o := range scopes(s, meant) {
						left--
						if left < 0 || !yield(o) {
							return
						}
					}
				}
			}
		}
	}
}

func sameScope(_ *store.Snapshot, o api.Object) iter.Seq[api.Object] {
	return slices.Values([]api.Object{o})
}

func otherClusters(s *store.Snapshot, o api.Object) iter.Seq[api.Object] {
	return func(yield func(api.Object) bool) {
		for first := range branches(s, o.Group, o.Kind) {
			o.Cluster = first.Cluster
			if !yield(o) {
				return
			}
		}
	}
}

func otherNamespaces(s *store.Snapshot, o api.Object) iter.Seq[api.Object] {
	return func(yield func(api.Object) bool) {
		for inCluster := range otherClusters(s, o) {
			for first := range branches(s, o.Group, o.Kind, inCluster.Cluster) {
				inCluster.Namespace = first.Namespace
				if !yield(inCluster) {
					return
				}
			}
		}
	}
}

// KindsInUse returns the kinds of which objects are owned or reported.
func KindsInUse(s *store.Snapshot) (inUse []rules.KindInUse) {
	for _, kind := range kinds(s) {
		if entry, reported := sample(s, kind); entry != nil {
			spelt := Decode(s, entry.Key, entry.Key.Object(), entry).Object
			inUse = append(inUse, rules.KindInUse{Group: kind.Group, Kind: kind.Kind, Spelling: spelt.Kind, Reported: reported})
		}
	}
	return inUse
}

// sample returns one of a kind's objects, or nil, and whether any of them may be reported.
func sample(s *store.Snapshot, kind api.Object) (example *store.Entry, reported bool) {
	seen := 0
	for entry := range s.Entries(store.Query{Prefix: store.ObjectPrefix(kind.Group, kind.Kind)}) {
		seen++
		if entry.Summary().Reported || seen > maxRecordsSampled {
			return entry, true
		}
		if exists(entry) {
			example = entry
		}
	}
	return example, false
}
