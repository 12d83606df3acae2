package placement

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// table is a placement while the next one is made of it.
type table struct {
	weights *storeinfo.Weights
	shares  []*share // the oldest first
	leavers []uint32 // as stored
}

// share is a stored share, with its buckets. Those with no claims are kept apart, since moving one costs nothing.
type share struct {
	name               string
	delayEnd, graceEnd int64
	left               bool

	used, empty []storeinfo.Bucket
	weight      int64
}

func (s *share) buckets() int { return len(s.used) + len(s.empty) }

// leaverHash is never 0. Two names with one hash would only take each other's former buckets.
func leaverHash(name string) uint32 { return uint32(xxhash.Sum64String(name)) | 1 }

func load(p *storev1.Placement, weights *storeinfo.Weights) *table {
	t := &table{weights: weights, leavers: slices.Clone(p.GetLeavers())}
	for _, s := range p.GetShares() {
		t.shares = append(t.shares, &share{name: s.GetName(), delayEnd: s.GetDelayEnd(), graceEnd: s.GetGraceEnd(), left: s.GetLeft()})
	}
	for bucket, owner := range p.GetOwners() {
		t.add(t.shares[owner], storeinfo.Bucket(bucket))
	}
	return t
}

// byBids gives each bucket to the member that had it while there was no placement, so that storing the first moves nothing.
func byBids(in Input) *table {
	t := &table{weights: in.Weights, leavers: make([]uint32, storeinfo.Buckets)}
	for _, name := range in.Ready {
		t.shares = append(t.shares, &share{name: name})
	}
	for bucket := range storeinfo.Bucket(storeinfo.Buckets) {
		t.add(t.shares[HighestBidder(in.Ready, bucket)], bucket)
	}
	return t
}

// HighestBidder returns the index of the member that has a bucket while there is no placement, or -1 if there is none.
func HighestBidder(names []string, bucket storeinfo.Bucket) int {
	best, highest := -1, uint64(0)
	for i, name := range names {
		if bid := bucket.Bid(name); best < 0 || bid > highest {
			best, highest = i, bid
		}
	}
	return best
}

func (t *table) add(to *share, bucket storeinfo.Bucket) {
	if t.weights[bucket] == 0 {
		to.empty = append(to.empty, bucket)
	} else {
		to.used = append(to.used, bucket)
		to.weight += t.weights[bucket]
	}
}

// store leaves out the newest members with no bucket if there are more members than buckets, which bounds the record's size.
func (t *table) store() *storev1.Placement {
	p := &storev1.Placement{Owners: make([]uint32, storeinfo.Buckets), Leavers: t.leavers}
	room := storeinfo.Buckets - len(t.sharesWhere(func(s *share) bool { return s.buckets() > 0 }))
	for _, s := range t.shares {
		if s.buckets() == 0 {
			if s.left || room == 0 {
				continue
			}
			room--
		}
		for _, bucket := range slices.Concat(s.used, s.empty) {
			p.Owners[bucket] = uint32(len(p.Shares))
		}
		p.Shares = append(p.Shares, &storev1.Placement_Share{Name: s.name, DelayEnd: s.delayEnd, GraceEnd: s.graceEnd, Left: s.left})
	}
	return p
}

func (t *table) sharesWhere(keep func(*share) bool) []*share {
	return slices.DeleteFunc(slices.Clone(t.shares), func(s *share) bool { return !keep(s) })
}
