package store

import (
	"github.com/tidwall/btree"

	"github.com/tenure-cp/tenure/store/internal/index"
)

// objectIndex has the objects' records, and the ways to find them.
type objectIndex struct {
	all        *btree.BTreeG[*Entry]
	hint       *btree.PathHint      // where the last write went, since the keys of a batch tend to be close
	byAgent    index.Groups[*Entry] // under its owner, and under its successor
	draining   index.Groups[*Entry] // by holder
	byPolicy   index.Groups[*Entry] // by name alone
	tally      *index.Tally[Summary]
	byHolder   index.Groups[*Entry]
	byShardKey index.Groups[*Entry]             // by agent, shard key and holder
	weights    *btree.Map[string, *lazyWeights] // by agent
	unowned    *btree.BTreeG[*Entry]            // the records with no owner and no reporter, oldest first
	slots      *btree.BTreeG[*Entry]            // those that have an owner
	reserved   *btree.BTreeG[*Entry]            // those whose reservation is running, the first to end first
}

func newObjectIndex() objectIndex {
	return objectIndex{
		all:        index.NewTree(keyOrder),
		hint:       &btree.PathHint{},
		byAgent:    index.NewGroups(keyOrder),
		byHolder:   index.NewGroups(keyOrder),
		draining:   index.NewGroups(keyOrder),
		byPolicy:   index.NewGroups(keyOrder),
		byShardKey: index.NewGroups(keyOrder),
		weights:    btree.NewMap[string, *lazyWeights](index.Degree),
		tally:      index.NewTally[Summary](),
		slots:      index.NewTree(keyOrder),
		reserved: index.NewTree(func(a, b *Entry) bool {
			return a.clock.due.Before(b.clock.due) || a.clock.due.Equal(b.clock.due) && a.Key < b.Key
		}),
		unowned: index.NewTree(func(a, b *Entry) bool {
			return a.since < b.since || a.since == b.since && a.Key < b.Key
		}),
	}
}

func keyOrder(a, b *Entry) bool { return a.Key < b.Key }

func (x objectIndex) freeze() objectIndex {
	return objectIndex{
		all: x.all.Copy(), byAgent: x.byAgent.Freeze(), byHolder: x.byHolder.Freeze(), draining: x.draining.Freeze(), unowned: x.unowned.Copy(),
		byPolicy: x.byPolicy.Freeze(), byShardKey: x.byShardKey.Freeze(), weights: x.weights.Copy(), tally: x.tally,
		slots: x.slots.Copy(), reserved: x.reserved.Copy(),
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
	x.byAgent.Move(prev, index.Names{was.Agent, was.Successor}, next, index.Names{is.Agent, is.Successor})
	x.byHolder.Move(prev, index.Names{was.HolderUID}, next, index.Names{is.HolderUID})
	x.byPolicy.Move(prev, index.Names{was.Policy.Name}, next, index.Names{is.Policy.Name})
	x.byShardKey.Move(prev, prev.shardKeyGroup(), next, next.shardKeyGroup())
	x.forgetWeights(prev.part(), next.part())
	x.tally.Move(prev.counted(), next.counted())
	x.draining.Move(prev, was.drainingHolder(), next, is.drainingHolder())
	if prev != nil && prev.isSlot {
		x.slots.Delete(prev)
	}
	if is.Agent != "" && next.isSlot {
		x.slots.Set(next)
	}
	x.moveClock(prev, next)
	return prev
}

func (x objectIndex) moveClock(prev, next *Entry) {
	if prev != nil && next != nil && prev.clock != nil && next.clock != nil && prev.clock.revision == next.clock.revision {
		next.clock = prev.clock // a change of successor, or a new waiter, does not start it again
	}
	if prev.reservationRuns() {
		x.reserved.Delete(prev)
	}
	if next.reservationRuns() {
		x.reserved.Set(next)
	}
}

// drainingHolder returns the group of a record in the index of those that are draining.
func (s Summary) drainingHolder() index.Names {
	if !s.Draining {
		return index.Names{}
	}
	return index.Names{s.HolderUID}
}
