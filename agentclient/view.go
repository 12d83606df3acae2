package agentclient

// view remembers what a watch's reader has been told, to work out what a new snapshot lacks.
type view[Key comparable, Item any] struct {
	yield    func(EventType, *Item) bool
	known    map[Key]toldItem[Item]
	snapshot int
	synced   bool
}

// toldItem is an item that the reader knows of, and the snapshot during or after which it was last told.
type toldItem[Item any] struct {
	ifGone   *Item // what to yield if a later snapshot lacks the item
	snapshot int
}

func newView[Key comparable, Item any](yield func(EventType, *Item) bool) *view[Key, Item] {
	return &view[Key, Item]{yield: yield, known: map[Key]toldItem[Item]{}}
}

// begin comes before each message's events. Like tell, it reports whether the reader wants more.
func (v *view[Key, Item]) begin(fresh, synced bool) bool {
	if fresh {
		v.snapshot++
		v.synced = false
	}
	if !synced || v.synced {
		return true
	}
	v.synced = true
	for key, told := range v.known {
		if told.snapshot != v.snapshot && !v.tell(key, true, told.ifGone, nil) {
			return false
		}
	}
	return v.yield(Synced, nil)
}

// tell yields one event, and remembers it.
func (v *view[Key, Item]) tell(key Key, removed bool, item, ifGone *Item) bool {
	if removed {
		delete(v.known, key)
		return v.yield(Removed, item)
	}
	v.known[key] = toldItem[Item]{ifGone: ifGone, snapshot: v.snapshot}
	return v.yield(Changed, item)
}
