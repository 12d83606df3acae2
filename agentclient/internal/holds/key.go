package holds

import (
	"unique"

	"github.com/tenure-cp/tenure/api"
)

// Key is an object in under a third of the room, since a member holds many that differ only in name.
type Key struct {
	scope unique.Handle[api.Object] // all but the name
	name  string
}

// anySlot stands in a key for whichever slot of an object the member has. It has at most one, and learns which only from the grant.
const anySlot = -1

// KeyOf returns the same key however an object is written.
func KeyOf(object api.Object) Key { return new(keyMaker).of(object) }

// keyMaker remembers the scope of the last object, since a run of them usually shares one.
type keyMaker struct {
	scope              api.Object
	written, canonical unique.Handle[api.Object]
}

func (k *keyMaker) of(object api.Object) Key {
	if object.Slot != 0 {
		object.Slot = anySlot
	}
	k.enter(object)
	return Key{k.canonical, object.Name}
}

// asWritten returns a key that keeps the object's spelling.
func (k *keyMaker) asWritten(object api.Object) Key {
	k.enter(object)
	return Key{k.written, object.Name}
}

func (k *keyMaker) enter(scope api.Object) {
	scope.Name = ""
	if scope != k.scope || k.written == (unique.Handle[api.Object]{}) {
		*k = keyMaker{scope: scope, written: unique.Make(scope), canonical: unique.Make(scope.Canonical())}
	}
}

// Object returns the object that the key stands for.
func (k Key) Object() api.Object {
	object := k.scope.Value()
	object.Name = k.name
	return object
}
