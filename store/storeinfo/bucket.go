package storeinfo

import (
	"github.com/cespare/xxhash/v2"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
)

// Buckets is how many parts a SHARDED agent's claims fall into. A share is made of whole buckets.
// They are part of the stored format, so neither their number nor the hashes below may change.
const Buckets = 4096

// Bucket is a number below [Buckets].
type Bucket uint16

// BucketOf returns the bucket of a claim: that of its shard key or, if it has none, of its object.
func BucketOf(object api.Object, shardKey string) Bucket {
	if shardKey != "" {
		return Bucket(scramble(xxhash.Sum64String(shardKey)) % Buckets)
	}
	o := object.Canonical()
	var sum uint64
	for _, part := range [...]string{o.Cluster, o.Group, o.Kind, o.Namespace, o.Name} {
		sum = scramble(sum + xxhash.Sum64String(part))
	}
	if o.Aspect != "" {
		sum = scramble(sum + xxhash.Sum64String(o.Aspect))
	}
	return Bucket(sum % Buckets)
}

// Bid returns what a member bids for the bucket. Until an agent has a stored placement, the highest bid has it.
func (b Bucket) Bid(memberName string) uint64 {
	return scramble(xxhash.Sum64String(memberName) + scramble(uint64(b)))
}

// scramble is the finalizer of SplitMix64: every bit of x affects every bit of the result.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Weights has, for each bucket, the sum of the weights of the shared-out claims in it.
type Weights [Buckets]int64

// Weight returns what a claim counts for in a share.
func Weight(r *storev1.Record) int32 { return max(r.GetWeight(), 1) }

// Durable reports whether a claim stays with its agent when a hold ends. A SHARDED agent shares those out.
func Durable(s Summary) bool { return s.Sticky || s.Policy.Name != "" }
