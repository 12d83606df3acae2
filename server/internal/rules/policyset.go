package rules

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// RevisePolicy returns what to store when settings are applied at a version of the
// policy set. That is the stored policy itself, unless something changes.
func RevisePolicy(stored, settings *storev1.Policy, version int64, now time.Time) *storev1.Policy {
	next := proto.CloneOf(settings)
	next.Preemption = cmp.Or(next.Preemption, tenurev1.Policy_NEVER)
	next.Activation = cmp.Or(next.Activation, tenurev1.Policy_IMMEDIATE)
	next.CreateTime = cmp.Or(stored.GetCreateTime(), now.UnixMilli())
	next.ConfigTime = stored.GetConfigTime()
	next.Generation, next.Version = stored.GetGeneration(), stored.GetVersion()
	if proto.Equal(next, stored) {
		return stored
	}
	if stored == nil || next.ConfigId != stored.GetConfigId() {
		next.ConfigTime = now.UnixMilli()
	}
	next.Generation++
	next.Version = version
	return next
}

// Regions returns where a change to these policies can alter objects, given both
// their old and their new forms. No two of the regions are the same.
func Regions(policies []*storev1.Policy, version int64) (regions []*storev1.Region) {
	const perKind = 64 // past this, one scan of the kind is cheaper to store and to check
	byKind := map[api.Object][]api.Object{}
	var kinds []api.Object
	for _, p := range policies {
		for _, s := range p.GetSelectors() {
			scope := scopeOf(p, s)
			kind := api.Object{Group: scope.Group, Kind: scope.Kind}
			scopes, seen := byKind[kind]
			if !seen {
				kinds = append(kinds, kind)
			}
			if slices.ContainsFunc(scopes, func(wider api.Object) bool { return inScope(wider, scope) }) {
				continue
			}
			scopes = slices.DeleteFunc(scopes, func(narrower api.Object) bool { return inScope(scope, narrower) })
			byKind[kind] = append(scopes, scope)
			if len(scopes) == perKind {
				byKind[kind] = []api.Object{kind}
			}
		}
	}
	for _, kind := range kinds {
		for _, s := range byKind[kind] {
			regions = append(regions, &storev1.Region{Version: version, Group: s.Group, Kind: s.Kind, Cluster: s.Cluster, Namespace: s.Namespace, Name: s.Name})
		}
	}
	return regions
}

// InRegions reports whether a canonical object is in any of the regions.
func InRegions(regions []*storev1.Region, o api.Object) bool {
	return slices.ContainsFunc(regions, func(r *storev1.Region) bool {
		return inScope(api.Object{Group: r.Group, Kind: r.Kind, Cluster: r.Cluster, Namespace: r.Namespace, Name: r.Name}, o)
	})
}

// MustWait reports whether a change to these regions must wait for an earlier one.
// An object stays with its policy while that matches, so its owner depends on the order of
// the changes. One that skipped a change could end up with the wrong owner.
func MustWait(set *storev1.PolicySet, regions []*storev1.Region) bool {
	return slices.ContainsFunc(set.GetUnmatched(), func(earlier *storev1.Region) bool {
		return slices.ContainsFunc(regions, func(r *storev1.Region) bool { return r.Group == earlier.Group && r.Kind == earlier.Kind })
	})
}

// Reached reports whether the change with this version has reached every object.
func Reached(set *storev1.PolicySet, version int64) bool {
	return !slices.ContainsFunc(set.GetUnmatched(), func(r *storev1.Region) bool { return r.Version == version })
}

// FastForward takes a settled record to where it will be once any drain is over.
func FastForward(v View, r Record, now time.Time) {
	if TimeOut(r, now) {
		Settle(v, r, now)
	}
}

// NoSuchPolicy returns the error for a policy that does not exist.
func NoSuchPolicy(name api.PolicyName) error {
	return api.Errorf(api.ReasonNotFound, "there is no policy %q; list the policies to see their names and namespaces", name)
}

// SplitRegions returns the regions that the change with this version has yet to reach, and those of all other changes.
func SplitRegions(set *storev1.PolicySet, version int64) (own, others []*storev1.Region) {
	for _, region := range set.GetUnmatched() {
		if region.Version == version {
			own = append(own, region)
		} else {
			others = append(others, region)
		}
	}
	return own, others
}

// ObservedGeneration returns the latest generation of a policy that has reached every object.
func ObservedGeneration(set *storev1.PolicySet, p *storev1.Policy) int64 {
	if p.Version > set.GetVersion() || !Reached(set, p.Version) {
		return p.Generation - 1
	}
	return p.Generation
}

// UnusedConfigs returns at most limit of the stored configs that no policy has and no record uses.
func UnusedConfigs(stored iter.Seq[string], policies *Policies, records []storeinfo.Summary, limit int) (unused []string) {
	used := map[string]bool{}
	for p := range policies.All() {
		used[p.ConfigId] = true
	}
	for _, record := range records {
		used[record.ConfigID] = true
	}
	for id := range stored {
		if !used[id] && len(unused) < limit {
			unused = append(unused, id)
		}
	}
	return unused
}
