package tables

import (
	"cmp"
	"fmt"
	"iter"
	"math"

	"github.com/tidwall/btree"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/index"
	"github.com/tenure-cp/tenure/store/internal/keys"
)

// Queues has the calls that wait for each object.
type Queues struct {
	byKey *btree.Map[string, *storev1.Waiter]
	// inOrder has each call twice: in its object's queue, and in the part of that which is its agent's.
	inOrder *btree.BTreeG[place]
	lengths *btree.Map[string, int] // by the object's key

	frozen *Queues // a copy that is still true
}

type place struct {
	object, agent, id string
	priority          int32
	arrival           int64
	waiter            *storev1.Waiter
}

func before(a, b place) bool {
	if a.object != b.object {
		return a.object < b.object
	}
	return cmp.Or(cmp.Compare(a.agent, b.agent), cmp.Compare(b.priority, a.priority), cmp.Compare(a.arrival, b.arrival), cmp.Compare(a.id, b.id)) < 0
}

func newQueues() *Queues {
	return &Queues{byKey: btree.NewMap[string, *storev1.Waiter](index.Degree), inOrder: index.NewTree(before), lengths: btree.NewMap[string, int](index.Degree)}
}

func (q *Queues) freeze() *Queues {
	if q.frozen == nil {
		q.frozen = &Queues{byKey: q.byKey.Copy(), inOrder: q.inOrder.Copy(), lengths: q.lengths.Copy()}
	}
	return q.frozen
}

func (q *Queues) apply(key string, kv *mvccpb.KeyValue) error {
	q.frozen = nil
	object, id := keys.CutWaiter(key)
	length := q.Len(object)
	if w, existed := q.byKey.Delete(key); existed {
		q.inOrder.Delete(place{object, "", id, w.Priority, w.Arrival, w})
		q.inOrder.Delete(place{object, w.Agent, id, w.Priority, w.Arrival, w})
		length--
	}
	if !deleted(kv) {
		w := &storev1.Waiter{}
		if err := proto.Unmarshal(kv.Value, w); err != nil {
			return fmt.Errorf("decode %q: %w", key, err)
		}
		w.Arrival = cmp.Or(w.Arrival, kv.ModRevision)
		q.byKey.Set(key, w)
		q.inOrder.Set(place{object, "", id, w.Priority, w.Arrival, w})
		q.inOrder.Set(place{object, w.Agent, id, w.Priority, w.Arrival, w})
		length++
	}
	if length == 0 {
		q.lengths.Delete(object)
	} else {
		q.lengths.Set(object, length)
	}
	return nil
}

// Empty reports whether no call waits for any object.
func (q *Queues) Empty() bool { return q.byKey.Len() == 0 }

// Len returns how many calls wait for the object with a key.
func (q *Queues) Len(object string) int {
	length, _ := q.lengths.Get(object)
	return length
}

// Get returns the call with a key, or nil.
func (q *Queues) Get(key string) *storev1.Waiter {
	w, _ := q.byKey.Get(key)
	return w
}

// All yields every call, with its key.
func (q *Queues) All() iter.Seq2[string, *storev1.Waiter] { return q.byKey.Scan }

// InOrder yields an object's queue from the front, with each call's ID. An empty agent means any.
func (q *Queues) InOrder(object, agent string) iter.Seq2[string, *storev1.Waiter] {
	return func(yield func(string, *storev1.Waiter) bool) {
		q.inOrder.Ascend(place{object: object, agent: agent, priority: math.MaxInt32}, func(p place) bool {
			return p.object == object && p.agent == agent && yield(p.id, p.waiter)
		})
	}
}

// Ahead yields, the nearest first, the calls that would be ahead of a new one. An arrival of 0 means now.
func (q *Queues) Ahead(object string, priority int32, arrival int64) iter.Seq2[string, *storev1.Waiter] {
	return func(yield func(string, *storev1.Waiter) bool) {
		q.inOrder.Descend(place{object: object, priority: priority, arrival: cmp.Or(arrival, math.MaxInt64)}, func(p place) bool {
			return p.object == object && yield(p.id, p.waiter)
		})
	}
}
