package rules

import (
	"cmp"
	"hash/maphash"

	"github.com/tidwall/btree"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// index finds an object's best match without looking at every policy. Each selector
// is filed under something that every object it matches must have, and each slot is
// sorted by rank, so its first match is its best.
type index struct {
	tree *btree.BTreeG[filed]
}

// slot is a place in the index. Its parts are hashes: a collision only adds candidates.
type slot struct {
	scope uint64 // kind, cluster and namespace, and whether it holds only policies that preempt
	trait uint64 // a name, a label or a label's key, or 0 for nothing more
}

type filed struct {
	slot
	selector *selector // nil comes first
	ordinal  int       // tells a policy's selectors apart
}

var seed = maphash.MakeSeed()

func scopeHash(o api.Object, preempting bool) uint64 {
	return maphash.Comparable(seed, [...]string{o.Group, o.Kind, o.Cluster, o.Namespace}) + uint64(oneIf(preempting))
}

func nameTrait(name string) uint64 { return maphash.Comparable(seed, [...]string{"name", name, ""}) }

func keyTrait(key string) uint64 { return maphash.Comparable(seed, [...]string{"key", key, ""}) }

func labelTrait(key, value string) uint64 {
	return maphash.Comparable(seed, [...]string{"label", key, value})
}

func newIndex() index {
	return index{btree.NewBTreeGOptions(func(a, b filed) bool {
		switch {
		case a.scope != b.scope:
			return a.scope < b.scope
		case a.trait != b.trait:
			return a.trait < b.trait
		case a.selector == nil || b.selector == nil:
			return b.selector != nil
		default:
			return cmp.Or(compareRank(a.selector, b.selector), cmp.Compare(a.ordinal, b.ordinal)) < 0
		}
	}, btree.Options{NoLocks: true})}
}

func (x index) add(p *policy) {
	for i, s := range p.selectors {
		for _, trait := range x.rarestTraits(s) {
			s.slots = append(s.slots, slot{scopeHash(s.scope, false), trait})
			if p.Preemption == tenurev1.Policy_ALWAYS {
				s.slots = append(s.slots, slot{scopeHash(s.scope, true), trait})
			}
		}
		for _, at := range s.slots {
			x.tree.Set(filed{at, s, i})
		}
	}
}

func (x index) remove(p *policy) {
	for i, s := range p.selectors {
		for _, at := range s.slots {
			x.tree.Delete(filed{at, s, i})
		}
	}
}

// rarestTraits returns traits of which every object that s matches has one. It picks
// the emptiest slots, so that a label which all policies share does not gather them in one.
func (x index) rarestTraits(s *selector) []uint64 {
	if s.scope.Name != "" {
		return []uint64{nameTrait(s.scope.Name)}
	}
	const crowded = 8
	rarest, least := []uint64{0}, -1
	for i := range s.labels {
		var traits []uint64
		switch r := &s.labels[i]; r.Operator() {
		case selection.Equals, selection.In:
			for _, value := range r.ValuesUnsorted() {
				traits = append(traits, labelTrait(r.Key(), value))
			}
		case selection.Exists:
			traits = []uint64{keyTrait(r.Key())}
		default:
			continue
		}
		neighbours := 0
		for _, trait := range traits {
			x.scan(slot{scopeHash(s.scope, false), trait}, func(*selector) bool {
				neighbours++
				return neighbours < crowded
			})
		}
		if least < 0 || neighbours < least {
			rarest, least = traits, neighbours
		}
	}
	return rarest
}

func (x index) scan(at slot, visit func(*selector) bool) {
	x.tree.Ascend(filed{slot: at}, func(f filed) bool { return f.slot == at && visit(f.selector) })
}

func (x index) hasScope(scope uint64) (found bool) {
	x.tree.Ascend(filed{slot: slot{scope: scope}}, func(f filed) bool { found = f.scope == scope; return false })
	return found
}

// best returns the strongest match for a canonical object, or nil.
func (ps *Policies) best(o api.Object, set labels.Set, preemptingOnly bool) (best *selector) {
	if ps == nil {
		return nil
	}
	consider := func(s *selector) (more bool) {
		if best != nil && compareRank(best, s) <= 0 {
			return false
		}
		if s.matches(o, set) && (!preemptingOnly || s.policy.Preemption == tenurev1.Policy_ALWAYS) {
			best = s
		}
		return best != s
	}
	for _, cluster := range [...]string{o.Cluster, ""} {
		for _, namespace := range [...]string{o.Namespace, ""} {
			scope := scopeHash(api.Object{Group: o.Group, Kind: o.Kind, Cluster: cluster, Namespace: namespace}, preemptingOnly)
			if !ps.index.hasScope(scope) {
				continue
			}
			ps.index.scan(slot{scope, nameTrait(o.Name)}, consider)
			for key, value := range set {
				ps.index.scan(slot{scope, labelTrait(key, value)}, consider)
				ps.index.scan(slot{scope, keyTrait(key)}, consider)
			}
			ps.index.scan(slot{scope, 0}, consider)
		}
	}
	return best
}
