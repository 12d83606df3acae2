package store

import (
	"sync"

	"github.com/tenure-cp/tenure/store/storeinfo"
)

// lazyWeights is added up when it is first needed. Snapshots share it until the agent's
// [SharingVersion] changes, so claims that only go from member to member cost no second pass.
type lazyWeights struct {
	once    sync.Once
	weights *storeinfo.Weights
}

// Weights returns those of an agent's sticky claims and its policies' claims. Nobody may change them.
func (s *Snapshot) Weights(agent string) *storeinfo.Weights {
	lazy, _ := s.objects.weights.Get(agent)
	if lazy == nil {
		return &storeinfo.Weights{}
	}
	lazy.once.Do(func() {
		lazy.weights = &storeinfo.Weights{}
		for e := range s.Entries(Query{Agent: agent}) {
			if part := e.part(); part.agent == agent {
				lazy.weights[part.bucket] += int64(part.weight)
			}
		}
	})
	return lazy.weights
}

// SharingVersion changes whenever an agent's [Snapshot.Weights] or its [Snapshot.KeyHolders] do.
type SharingVersion struct{ weights *lazyWeights }

// SharingVersion returns that of an agent.
func (s *Snapshot) SharingVersion(agent string) SharingVersion {
	lazy, _ := s.objects.weights.Get(agent)
	return SharingVersion{lazy}
}

// part is what one record adds to an agent's weights and key holders. The zero value adds nothing.
type part struct {
	agent     string
	bucket    storeinfo.Bucket
	weight    int32
	keyHolder string // its holder's uid, if it has a shard key
}

func (e *Entry) part() part {
	summary := e.Summary()
	if !storeinfo.Durable(summary) {
		return part{}
	}
	p := part{agent: summary.Agent, bucket: e.bucket, weight: e.weight}
	if e.keyed {
		p.keyHolder = summary.HolderUID
	}
	return p
}

// forgetWeights follows the change of a record, once the other indexes have it.
func (x objectIndex) forgetWeights(was, is part) {
	for _, agent := range [...]string{was.agent, is.agent} {
		switch {
		case was == is || agent == "":
		case x.byAgent.Tree(agent) == nil:
			x.weights.Delete(agent)
		default:
			x.weights.Set(agent, &lazyWeights{})
		}
	}
}
