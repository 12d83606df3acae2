package guard

import (
	"sync"
	"time"
)

// waitlist remembers the objects that this member did not get. While one is on the list, its changes
// in Kubernetes cost no call to Tenure, and the source requeues it when its claim changes.
//
// A refusal and a change of the claim come by different calls, in either order. The holder may release
// just after the server has refused this member, and the watch may tell of that first. If the object
// went on the list only with the refusal, that event would be lost, and nothing would requeue the
// object. So it goes on the list before the question is sent, and a refusal keeps any change noted since.
type waitlist struct {
	mu      sync.Mutex
	entries map[Key]waitEntry
}

type waitEntry struct {
	refused bool // the last answer was no
	changed bool // something has happened since the question was sent, so the answer may be out of date
	deleted bool // the object was someone else's, and is gone
}

// deletionMemory is how long requests for one deletion may keep coming, since each of a controller's watches tells of it.
const deletionMemory = time.Minute

// beforeAsking must come before each question to Tenure. It reports whether
// the last answer was a refusal, and whether that refusal is still current.
func (w *waitlist) beforeAsking(key Key) (refused, current bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	e := w.entries[key]
	w.entries[key] = waitEntry{refused: e.refused}
	return e.refused, e.refused && !e.changed
}

// noteRefusal keeps the object on the list.
func (w *waitlist) noteRefusal(key Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.entries[key] = waitEntry{refused: true, changed: w.entries[key].changed}
}

// remove takes the object off the list.
func (w *waitlist) remove(key Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.entries, key)
}

// noteDeletion remembers for a while that someone else's object is gone, so that this member does not
// reconcile the deletion. After that, a request for it is taken to be for an object that has yet to be made.
func (w *waitlist) noteDeletion(key Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.entries[key] = waitEntry{refused: true, changed: true, deleted: true}
	time.AfterFunc(deletionMemory, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.entries[key].deleted {
			delete(w.entries, key)
		}
	})
}

// noteChange makes the object's next reconcile ask Tenure again. It reports whether the object is on the list.
func (w *waitlist) noteChange(key Key) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	e, listed := w.entries[key]
	if listed {
		e.changed = true
		w.entries[key] = e
	}
	return listed
}

// noteChangeOfAll is noteChange for every object on the list, and returns them.
func (w *waitlist) noteChangeOfAll() []Key {
	w.mu.Lock()
	defer w.mu.Unlock()
	keys := make([]Key, 0, len(w.entries))
	for key, e := range w.entries {
		e.changed = true
		w.entries[key] = e
		keys = append(keys, key)
	}
	return keys
}
