package kopf

import (
	"maps"
	"math"
	"math/big"
	"slices"
)

// ranks gives each peer the priority of its member, which has 32 bits where Python's has no limit. Those
// that do not fit take the highest or the lowest that do, and move others inwards as far as the order needs.
func ranks(priorities map[string]*big.Int) map[string]int32 {
	distinct := slices.SortedFunc(maps.Values(priorities), (*big.Int).Cmp)
	distinct = slices.CompactFunc(distinct, func(a, b *big.Int) bool { return a.Cmp(b) == 0 })
	fitted := make([]int64, len(distinct))
	ceiling := int64(math.MaxInt32)
	for i, priority := range slices.Backward(distinct) {
		near, _ := priority.Float64() // It is exact for all that fit.
		fitted[i] = min(int64(max(math.MinInt32, min(near, math.MaxInt32))), ceiling)
		ceiling = fitted[i] - 1
	}
	floor := int64(math.MinInt32)
	for i := range fitted {
		fitted[i] = max(fitted[i], floor)
		floor = fitted[i] + 1
	}
	all := map[string]int32{}
	for identity, priority := range priorities {
		i, _ := slices.BinarySearchFunc(distinct, priority, (*big.Int).Cmp)
		all[identity] = int32(fitted[i])
	}
	return all
}

// higher returns the higher of two priorities. The first may be nil.
func higher(a, b *big.Int) *big.Int {
	if a == nil || b.Cmp(a) > 0 {
		return b
	}
	return a
}
