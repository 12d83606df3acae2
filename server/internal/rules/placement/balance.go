package placement

import (
	"cmp"
	"slices"

	"github.com/tenure-cp/tenure/store/storeinfo"
)

// balancer moves buckets among the members that are present, and whose delay is over.
type balancer struct {
	*table
	ranked      []*share // the lightest first
	fair, bound int64    // see fairShare and sum
	meanBuckets int
}

func byWeight(a, b *share) int {
	if a.weight != b.weight {
		return cmp.Compare(a.weight, b.weight)
	}
	return cmp.Compare(a.name, b.name)
}

// balance gives a share to each member that has none, and then brings every member within the bound.
func (t *table) balance() {
	members := t.sharesWhere(func(s *share) bool { return !s.left && s.delayEnd == 0 })
	if len(members) == 0 {
		return
	}
	weight, buckets, bound := t.sum(members)
	// During a delay or a grace, some shares stand aside. What was within the bound with them must not have to move without them.
	_, _, boundOfAll := t.sum(t.sharesWhere(func(s *share) bool { return s.buckets() > 0 || !s.left && s.delayEnd == 0 }))
	b := balancer{
		table: t, ranked: slices.SortedFunc(slices.Values(members), byWeight),
		fair: t.fairShare(members, weight), bound: max(bound, boundOfAll), meanBuckets: buckets / len(members),
	}
	joiners := slices.DeleteFunc(members, func(s *share) bool { return s.buckets() > 0 })
	for _, joiner := range joiners {
		b.returnFormerBuckets(joiner)
	}
	for _, joiner := range joiners {
		if joiner.weight <= b.fair/2 { // Otherwise it has its old share back, and gets exactly that.
			b.fill(joiner)
		}
	}
	b.shed()
	for _, joiner := range joiners {
		b.giveEmptyBuckets(joiner)
	}
}

// sum returns the weight of some shares, how many buckets they have, and the bound among them.
func (t *table) sum(shares []*share) (weight int64, buckets int, bound int64) {
	var heaviest int64
	for _, s := range shares {
		weight += s.weight
		buckets += s.buckets()
		for _, bucket := range s.used {
			heaviest = max(heaviest, t.weights[bucket])
		}
	}
	n := int64(len(shares))
	return weight, buckets, max(weight*11/(10*n), weight/n+heaviest)
}

// fairShare is the mean, without the buckets that are heavier than that and a member for each. Those cannot be shared.
func (t *table) fairShare(shares []*share, total int64) int64 {
	var weights []int64
	for _, s := range shares {
		for _, bucket := range s.used {
			weights = append(weights, t.weights[bucket])
		}
	}
	slices.Sort(weights)
	members := int64(len(shares))
	for _, weight := range slices.Backward(weights) {
		if weight*members <= total {
			break
		}
		total -= weight
		members--
	}
	return total / members
}

// returnFormerBuckets gives a name that returns what its leaving had moved, as far as the bound allows.
func (b *balancer) returnFormerBuckets(to *share) {
	hash := leaverHash(to.name)
	if !slices.Contains(b.leavers, hash) {
		return
	}
	for _, from := range slices.Clone(b.ranked) {
		for i, bucket := range slices.Backward(from.used) { // A move shifts only the buckets after it.
			if from != to && b.leavers[bucket] == hash && to.weight+b.weights[bucket] <= b.bound {
				b.move(from, i, to)
			}
		}
	}
}

// fill takes from the heaviest members until a joiner has about a fair share.
func (b *balancer) fill(joiner *share) {
	for b.takeOneBucket(joiner) {
	}
}

// takeOneBucket does not prefer heavy buckets. They tend to grow lighter as claims come and go, which would undo the balance.
func (b *balancer) takeOneBucket(joiner *share) (took bool) {
	for _, from := range slices.Backward(b.ranked) {
		if from.weight <= b.fair || joiner.weight >= max(b.fair, 1) {
			break
		}
		i := slices.IndexFunc(from.used, func(bucket storeinfo.Bucket) bool {
			weight := b.weights[bucket]
			return joiner.weight+weight/2 <= b.fair && joiner.weight+weight < from.weight && from.weight-weight >= b.fair/2
		})
		if i >= 0 {
			b.move(from, i, joiner)
			return true
		}
	}
	return false
}

// shed brings every member within the bound. The lightest has less than the mean, so no one bucket can take it past that.
func (b *balancer) shed() {
	for {
		from := b.ranked[len(b.ranked)-1]
		excess := from.weight - b.bound
		if excess <= 0 {
			return
		}
		// The bucket that is nearest to the excess moves the least.
		distance := func(bucket storeinfo.Bucket) int64 { return max(b.weights[bucket]-excess, excess-b.weights[bucket]) }
		nearest := slices.MinFunc(from.used, func(x, y storeinfo.Bucket) int { return cmp.Compare(distance(x), distance(y)) })
		b.move(from, slices.Index(from.used, nearest), b.ranked[0])
	}
}

// giveEmptyBuckets gives a joiner its part of the claims that are yet to come.
func (b *balancer) giveEmptyBuckets(joiner *share) {
	for _, from := range b.ranked {
		n := min(len(from.empty), from.buckets()-b.meanBuckets, b.meanBuckets-joiner.buckets())
		if n > 0 {
			joiner.empty = append(joiner.empty, from.empty[:n]...)
			from.empty = from.empty[n:]
		}
	}
}

// move gives the i-th used bucket of one share to another, and keeps the ranking.
func (b *balancer) move(from *share, i int, to *share) {
	for _, s := range [...]*share{from, to} {
		rank, _ := slices.BinarySearchFunc(b.ranked, s, byWeight)
		b.ranked = slices.Delete(b.ranked, rank, rank+1)
	}
	bucket := from.used[i]
	from.used = slices.Delete(from.used, i, i+1)
	from.weight -= b.weights[bucket]
	b.add(to, bucket)
	b.leavers[bucket] = 0
	for _, s := range [...]*share{from, to} {
		rank, _ := slices.BinarySearchFunc(b.ranked, s, byWeight)
		b.ranked = slices.Insert(b.ranked, rank, s)
	}
}
