package mirror

import (
	"slices"
	"sort"
	"sync"
)

// backlogBytes bounds the recent changes kept in memory. They spare etcd when a
// replica dies and all of its watchers resume here at once.
const backlogBytes = 16 << 20

// backlog has every change that can be replayed after some revision.
type backlog[S, C any] struct {
	model Model[S, C]

	mu      sync.Mutex
	after   int64
	changes []C
	bytes   int
	full    bool // no earlier changes would fit
}

func (b *backlog[S, C]) reset(revision int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.after = revision
	b.changes = nil
	b.bytes = 0
	b.full = false
}

func (b *backlog[S, C]) add(changes []C) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range changes {
		if _, bytes := b.model.Describe(&changes[i]); bytes > 0 {
			b.changes = append(b.changes, changes[i])
			b.bytes += bytes
		}
	}
	for b.bytes > backlogBytes {
		revision, bytes := b.model.Describe(&b.changes[0])
		b.full = true
		b.after = revision
		b.bytes -= bytes
		clear(b.changes[:1]) // so that its memory is freed
		b.changes = b.changes[1:]
	}
}

// start returns the revision that the changes follow, and how many bytes of earlier ones would fit.
func (b *backlog[S, C]) start() (after int64, room int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.full {
		return b.after, 0
	}
	return b.after, backlogBytes - b.bytes
}

// prepend adds all the changes after one revision and through another, if the backlog still starts there.
func (b *backlog[S, C]) prepend(after, through int64, changes []C, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.after == through {
		b.after = after
		b.changes = append(changes, b.changes...)
		b.bytes += bytes
	}
}

func (b *backlog[S, C]) markFull() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.full = true
}

func (b *backlog[S, C]) between(after, through int64) (changes []C, complete bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if after < b.after {
		return nil, false
	}
	return slices.Clone(b.changes[b.firstAfter(after):b.firstAfter(through)]), true
}

func (b *backlog[S, C]) firstAfter(revision int64) int {
	return sort.Search(len(b.changes), func(i int) bool {
		at, _ := b.model.Describe(&b.changes[i])
		return at > revision
	})
}
