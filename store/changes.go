package store

import "context"

// Change is one key that one revision wrote or deleted.
type Change struct {
	Key      Key
	Revision int64
	// Prev and Next are set only for an object's key, where its record exists.
	Prev, Next *Entry
	// Roster is the agent's name, if the key is an agent's or that of one of its members.
	Roster string
}

// IsObject reports whether the key is an object's.
func (c Change) IsObject() bool { return c.Prev != nil || c.Next != nil }

// Update tells a subscriber what the mirror has taken in.
type Update struct {
	// Snapshot is the store after the changes. It is nil when the mirror has lost
	// touch with etcd, and changes may have been missed by the time it is back.
	Snapshot *Snapshot
	Changes  []Change
}

// Subscribe has fn called with every update of the mirror, in order, until cancel
// is called. It is first called at once, without changes. It must not block.
func (s *Store) Subscribe(fn func(Update)) (cancel func()) {
	return s.mirror.Subscribe(func(snapshot *Snapshot, changes []Change) { fn(Update{Snapshot: snapshot, Changes: changes}) })
}

// Replay passes to take, in order and in whole revisions, the changes to objects
// after one revision and through another, which the mirror must have reached. It
// returns [ErrCompacted] if etcd no longer has them.
func (s *Store) Replay(ctx context.Context, after, through int64, take func([]Change) error) error {
	return s.mirror.Replay(ctx, after, through, take)
}
