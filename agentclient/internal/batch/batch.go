// Package batch groups concurrent requests without a timer. A lone item leaves at
// once. Others leave with all that has gathered by the time that a sender is free.
package batch

import (
	"runtime"
	"sync"
)

// quietYields is how often a sender yields in vain before it takes the queue as it is.
const quietYields = 4

// Limits bound what a [Queue] sends.
type Limits struct {
	InFlight int // batches being sent at once
	Items    int // items in a batch
	Bytes    int // size of a batch; a larger item leaves alone
	// Step, unless 0, is how many items the receiver handles for the price of one. A batch
	// of more is cut to a multiple, and only half of InFlight is for batches of fewer.
	Step int
}

// Item is something to send.
type Item interface {
	Size() int
}

// Queue hands its items to a function in batches. It has no goroutine while idle.
type Queue[T Item] struct {
	limits  Limits
	send    func([]T)
	senders sync.WaitGroup

	mu        sync.Mutex
	waiting   []T
	inFlight  int
	gathering bool // one of those senders is about to take what waits
	lastSize  int
	closed    bool
}

// New returns a queue that calls send with each batch.
func New[T Item](limits Limits, send func([]T)) *Queue[T] {
	return &Queue[T]{limits: limits, send: send}
}

// Add queues items and never blocks. A closed queue drops them.
func (q *Queue[T]) Add(items ...T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return
	}
	q.waiting = append(q.waiting, items...)
	if q.reserveSender() {
		q.senders.Go(q.run)
	}
}

// Close drops what is waiting, and returns once no batch is being sent.
func (q *Queue[T]) Close() {
	q.mu.Lock()
	q.closed = true
	q.waiting = nil
	q.mu.Unlock()
	q.senders.Wait()
}

// reserveSender counts one more sender if what waits calls for one, and reports whether it did.
func (q *Queue[T]) reserveSender() bool {
	most := q.limits.InFlight
	if len(q.waiting) < q.limits.Step {
		most = (most + 1) / 2
	}
	if len(q.waiting) == 0 || q.gathering || q.inFlight >= most {
		return false
	}
	q.inFlight++
	q.gathering = true
	return true
}

// run is a sender that has been counted. It sends batches for as long as another sender is called for.
func (q *Queue[T]) run() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for needed := true; needed; needed = q.reserveSender() {
		q.gather()
		batch := q.take()
		q.gathering = false
		if q.reserveSender() {
			q.senders.Go(q.run)
		}
		q.mu.Unlock()
		if len(batch) > 0 {
			q.send(batch)
		}
		q.mu.Lock()
		q.inFlight--
	}
}

// gather lets other goroutines run for as long as they add to the queue. The callers
// that one reply has woken come back one by one, and the first would leave alone.
func (q *Queue[T]) gather() {
	if q.inFlight == 1 && q.lastSize <= 1 {
		return // There is no sign of concurrent callers.
	}
	for quiet := 0; quiet < quietYields && len(q.waiting) < q.limits.Step; {
		before := len(q.waiting)
		q.mu.Unlock()
		runtime.Gosched()
		q.mu.Lock()
		quiet++
		if len(q.waiting) > before {
			quiet = 0
		}
	}
}

func (q *Queue[T]) take() []T {
	most := min(len(q.waiting), q.limits.Items)
	if step := q.limits.Step; step > 0 && most > step {
		most -= most % step
	}
	n, bytes := 0, 0
	for n < most {
		bytes += q.waiting[n].Size()
		if bytes > q.limits.Bytes && n > 0 {
			break
		}
		n++
	}
	batch := q.waiting[:n:n]
	q.waiting = q.waiting[n:]
	if len(q.waiting) == 0 {
		q.waiting = nil // so that an idle queue keeps no sent item alive
	}
	q.lastSize = n
	return batch
}
