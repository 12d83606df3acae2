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

// KeyOf returns the same key however an object is written.
func KeyOf(object api.Object) Key { return keyAsWritten(object.Canonical()) }

func keyAsWritten(object api.Object) Key {
	name := object.Name
	object.Name = ""
	return Key{unique.Make(object), name}
}

// Object returns the object that the key stands for.
func (k Key) Object() api.Object {
	object := k.scope.Value()
	object.Name = k.name
	return object
}
