package store

import (
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/store/internal/keys"
)

// Key names a record, below the store's prefix.
type Key string

// ObjectKey returns the key of an object's record, however the object is spelt.
func ObjectKey(object api.Object) Key { return Key(keys.Object(object)) }

// ObjectPrefix returns what the keys of all objects with these leading parts start
// with. The parts are canonical, in the order group, kind, cluster, namespace.
func ObjectPrefix(parts ...string) Key { return Key(keys.ObjectsUnder(parts...)) }

// ConflictKey returns the key of the count of one kind of refusal on an object.
func ConflictKey(object api.Object, owner, refusedAgent string, reason api.Reason) Key {
	return Key(keys.Conflict(object, owner, refusedAgent, reason))
}

// Object returns the canonical spelling of the object in an [ObjectKey] or a [ConflictKey].
func (k Key) Object() api.Object { return keys.ObjectIn(string(k)) }

// ObjectName returns the name of the object in an [ObjectKey], more cheaply than [Key.Object].
func (k Key) ObjectName() string { return keys.Name(string(k)) }

// ObjectAspect does the same for its aspect.
func (k Key) ObjectAspect() string { return keys.Aspect(string(k)) }

// ObjectSlot does the same for its slot.
func (k Key) ObjectSlot() int32 { return keys.Slot(string(k)) }

// SlotPrefix returns what the keys of an object's slots start with.
func SlotPrefix(object api.Object) Key { return Key(keys.SlotsOf(object)) }

// QueueOf returns the key of the object that a slot or a waiter belongs to, or "" for any other key.
func (k Key) QueueOf() Key {
	switch {
	case k.in(keys.WaiterDir):
		object, _ := keys.CutWaiter(string(k))
		return Key(object)
	case k.in(keys.ObjectDir) && k.ObjectSlot() != 0:
		return ObjectKey(k.Object().Whole())
	default:
		return ""
	}
}

func (k Key) in(dir Key) bool { return keys.In(string(dir), string(k)) }
