package commit

import (
	"slices"

	"github.com/tenure-cp/tenure/store/internal/keys"
)

// Txn is some writes, and the guards under which they may commit.
type Txn struct {
	// Epoch and Revision are those of the snapshot that was read.
	Epoch    uint64
	Revision int64
	// Guards are the keys that were read. Each must still be at its revision.
	Guards []keys.Version
	Writes []Write
	// Alone makes it skip the queue, and go to etcd in a group of its own.
	Alone bool
	// Err is a fault in making it. It is then never sent.
	Err error
}

// Write is one operation of a transaction.
type Write struct {
	Kind  Kind
	Key   string
	Value []byte
	Lease int64 // to attach the key to, or 0
}

// Kind says what a [Write] does.
type Kind int

// The kinds of write.
const (
	Put Kind = iota
	Delete
	DeletePrefix
)

// Guard adds a guard. A key has only one, and a guard on its revision replaces one on its existence.
func (t *Txn) Guard(read keys.Version) {
	for i, known := range t.Guards {
		if known.Key != read.Key {
			continue
		}
		if known.Revision == keys.AnyRevision {
			t.Guards[i] = read
		}
		return
	}
	t.Guards = append(t.Guards, read)
}

// Add adds a write.
func (t *Txn) Add(w Write) { t.Writes = append(t.Writes, w) }

// Size returns the bytes that the transaction would store.
func (t *Txn) Size() (bytes int) {
	for _, w := range t.Writes {
		bytes += len(w.Key) + len(w.Value)
	}
	return bytes
}

// wireSize also counts the guards.
func (t *Txn) wireSize() int {
	size := t.Size()
	for _, g := range t.Guards {
		size += len(g.Key)
	}
	return size
}

func (t *Txn) hasPuts() bool {
	return slices.ContainsFunc(t.Writes, func(w Write) bool { return w.Kind == Put })
}
