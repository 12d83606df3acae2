package storeinfo

import (
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
)

// Waiter is a call in a queue, with what became of its member and its replica.
// A queue can be long, so no decision is guarded on those. A wait that they have ended never goes on.
type Waiter struct {
	*storev1.Waiter // shared, so clone it before changing it
	ID              string
	Member          *storev1.Member // nil if it is dead
	ReplicaNow      Replica
}

// Slot is one of an object's slots that is stored as having an owner. As with a [Waiter],
// no decision is guarded on it. Once a slot reads as free, only a new grant takes it again.
type Slot struct {
	Number int32
	Summary
	Holder *storev1.Member // nil if it has none, or that is dead
}
