package read

import (
	"iter"
	"strings"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// Filter selects claims. An empty field means any. The parts of an object are canonical.
type Filter struct {
	Agent                 string
	HolderUID             string
	State                 tenurev1.Claim_State
	Reason                tenurev1.Claim_Reason
	Policy                api.PolicyName
	HasPending, Pending   bool
	HasReported, Reported bool

	HasGroup                        bool // the empty group is a group too
	Group, Kind, Cluster, Namespace string
	NameContains                    string // in lower case
	Aspect                          string
	WithAspects                     bool // otherwise an empty Aspect means the plain objects
	WithSlots                       bool
}

// Admits reports whether a claim passes the filter, whatever its object.
func (f *Filter) Admits(snapshot *store.Snapshot, s store.Summary) bool {
	state := rules.StateOf(s)
	if state == tenurev1.Claim_FREE && f.State == 0 && f.Reason == 0 {
		return false
	}
	return Allows(f.Agent, s.Agent) && Allows(f.HolderUID, s.HolderUID) && Allows(f.State, state) && Allows(f.Reason, s.Reason) &&
		Allows(f.Policy.Namespace, s.Policy.Namespace) && Allows(f.Policy.Name, s.Policy.Name) &&
		(!f.HasReported || f.Reported == s.Reported) && (!f.HasPending || f.Pending == Pending(snapshot, s))
}

// AdmitsStored reports whether a record passes as it is stored. A nil entry does not.
func (f *Filter) AdmitsStored(s *store.Snapshot, e *store.Entry) bool {
	return e != nil && f.Admits(s, e.Summary())
}

// covers reports whether an object passes the filter, whatever its claim.
func (f *Filter) covers(key store.Key) bool { return f.coversName(key) && f.coversScope(key) }

func (f *Filter) coversName(key store.Key) bool {
	if (f.Aspect != "" || !f.WithAspects) && f.Aspect != key.ObjectAspect() || !f.WithSlots && key.ObjectSlot() != 0 {
		return false
	}
	return f.NameContains == "" || strings.Contains(strings.ToLower(key.ObjectName()), f.NameContains)
}

func (f *Filter) coversScope(key store.Key) bool {
	if !f.HasGroup && f.Kind == "" && f.Cluster == "" && f.Namespace == "" {
		return true
	}
	o := key.Object()
	return (!f.HasGroup || f.Group == o.Group) && Allows(f.Kind, o.Kind) && Allows(f.Cluster, o.Cluster) && Allows(f.Namespace, o.Namespace)
}

// Allows reports whether a value passes one field of a filter, whose zero value means any.
func Allows[T comparable](want, got T) bool {
	var anything T
	return want == anything || want == got
}

// prefix returns what the keys of all covered objects start with.
func (f *Filter) prefix() store.Key {
	if !f.HasGroup {
		return store.ObjectPrefix()
	}
	parts := []string{f.Group}
	for _, part := range [...]string{f.Kind, f.Cluster, f.Namespace} {
		if part == "" {
			break
		}
		parts = append(parts, part)
	}
	return store.ObjectPrefix(parts...)
}

// Candidates yields, in order of key, the covered records that may pass once they
// are settled. It decodes none of them.
func (f *Filter) Candidates(s *store.Snapshot, after store.Key) iter.Seq[*store.Entry] {
	return func(yield func(*store.Entry) bool) {
		// Many records share a summary, and most of the question depends on nothing else.
		type chance struct{ possible, sharded bool }
		bySummary := map[store.Summary]chance{}
		query := store.Query{HolderUID: f.HolderUID, Prefix: f.prefix(), After: after}
		unmatched := s.PolicySet().GetUnmatched()
		if f.HolderUID == "" && (f.Agent != "" || f.Policy.Name != "") && ownersStored(s) {
			query.Agent, query.PolicyName = f.Agent, f.Policy.Name
		}
		for entry := range s.Entries(query) {
			if !f.coversName(entry.Key) { // first, since a search passes over most of the store
				continue
			}
			summary := entry.Summary()
			v, seen := bySummary[summary]
			if !seen {
				v = chance{possible: f.Admits(s, summary) || !rules.Steady(s, summary), sharded: rules.Sharded(s, summary)}
				bySummary[summary] = v
			}
			possible := v.possible || v.sharded && rules.Misplaced(s, summary, entry.Bucket(), entry.IsAspect()) ||
				summary.Reported && len(unmatched) > 0 && rules.InRegions(unmatched, entry.Key.Object())
			if possible && f.coversScope(entry.Key) && !yield(entry) {
				return
			}
		}
	}
}

// ownersStored reports whether the indexes by owner can be trusted, because policies
// are not about to give any object to an agent that its record does not name.
func ownersStored(s *store.Snapshot) bool {
	if s.PolicySet() == nil {
		return true
	}
	if len(s.PolicySet().GetUnmatched()) > 0 {
		return false
	}
	for uid := range s.Holders() {
		if rules.HoldsHaveEnded(s, uid) {
			return false
		}
	}
	return true
}

// Concerns reports whether a claim passes the filter before or after a change.
func (f *Filter) Concerns(s *store.Snapshot, c store.Change) bool {
	return (f.AdmitsStored(s, c.Next) || f.AdmitsStored(s, c.Prev)) && f.covers(c.Key)
}
