package store

import (
	"iter"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/keys"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

// QueueLength returns how many calls are stored as waiting for an object or its slots.
func (s *Snapshot) QueueLength(object api.Object) int {
	if s.tables.Queues.Empty() {
		return 0
	}
	return s.tables.Queues.Len(keys.Object(object))
}

// Queue yields those calls from the front. An empty agent means any.
func (s *Snapshot) Queue(object api.Object, agent string) iter.Seq[storeinfo.Waiter] {
	if s.tables.Queues.Empty() {
		return nothing[storeinfo.Waiter]
	}
	return s.waiters(s.tables.Queues.InOrder(keys.Object(object), agent))
}

func nothing[T any](func(T) bool) {}

// QueueAhead yields, the nearest first, the calls that would be ahead of a new one. An arrival of 0 means now.
func (s *Snapshot) QueueAhead(object api.Object, priority int32, arrival int64) iter.Seq[storeinfo.Waiter] {
	return s.waiters(s.tables.Queues.Ahead(keys.Object(object), priority, arrival))
}

// Waiters yields the calls of every queue, each with the key of its object.
func (s *Snapshot) Waiters() iter.Seq2[Key, storeinfo.Waiter] {
	return func(yield func(Key, storeinfo.Waiter) bool) {
		for key, w := range s.tables.Queues.All() {
			if object, id := keys.CutWaiter(key); !yield(Key(object), s.waiter(id, w)) {
				return
			}
		}
	}
}

func (s *Snapshot) waiters(byID iter.Seq2[string, *storev1.Waiter]) iter.Seq[storeinfo.Waiter] {
	return func(yield func(storeinfo.Waiter) bool) {
		byID(func(id string, w *storev1.Waiter) bool { return yield(s.waiter(id, w)) })
	}
}

func (s *Snapshot) waiter(id string, w *storev1.Waiter) storeinfo.Waiter {
	return storeinfo.Waiter{Waiter: w, ID: id, Member: s.liveMember(w.GetMemberUid()), ReplicaNow: s.Replica(w.GetReplica())}
}

func (s *Snapshot) liveMember(uid string) *storev1.Member {
	if m, live := s.Member(uid); live {
		return m
	}
	return nil
}

// Queue is [Snapshot.Queue]. It needs no guard beside the one on the object's
// record, since a call that joins at the front writes that record too.
func (tx *Tx) Queue(object api.Object, agent string) iter.Seq[storeinfo.Waiter] {
	return tx.snapshot.Queue(object, agent)
}

// Waiter reads one call of a queue, and reports whether it is stored.
func (tx *Tx) Waiter(object api.Object, id string) (storeinfo.Waiter, bool) {
	key := keys.Waiter(object, id)
	tx.read(key)
	w := tx.snapshot.tables.Queues.Get(key)
	if w == nil {
		return storeinfo.Waiter{}, false
	}
	return tx.snapshot.waiter(id, w), true
}

// PutWaiter writes one call of a queue.
func (tx *Tx) PutWaiter(object api.Object, id string, w *storev1.Waiter) {
	tx.put(keys.Waiter(object, id), w)
}

// DeleteWaiter removes one.
func (tx *Tx) DeleteWaiter(object api.Object, id string) { tx.delete(keys.Waiter(object, id)) }

// Slots yields the slots of an object that are stored as having an owner, in no order.
func (s *Snapshot) Slots(object api.Object) iter.Seq[storeinfo.Slot] {
	if s.objects.slots.Len() == 0 {
		return nothing[storeinfo.Slot]
	}
	prefix := SlotPrefix(object)
	return func(yield func(storeinfo.Slot) bool) {
		s.objects.slots.Ascend(&Entry{Key: prefix}, func(e *Entry) bool {
			summary := e.Summary()
			return e.Key.in(prefix) && yield(storeinfo.Slot{Number: e.Key.ObjectSlot(), Summary: summary, Holder: s.liveMember(summary.HolderUID)})
		})
	}
}

// Slots is [Snapshot.Slots]. It needs no guard beside the one on the object's record, which each grant of a slot writes too.
func (tx *Tx) Slots(object api.Object) iter.Seq[storeinfo.Slot] { return tx.snapshot.Slots(object) }
