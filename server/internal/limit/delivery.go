package limit

import (
	"container/list"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// A reader is late once it has kept a message waiting this long, and a second more for each patienceBytes of it.
	patience      = 2 * time.Second
	patienceBytes = 8 << 20
	// maxLateBytes is the memory that all late readers may hold between them.
	maxLateBytes = 64 << 20
)

// readers keeps the readers that are late within one budget, by cutting off those that have been late for longest.
type readers struct {
	mu        sync.Mutex // also guards every Delivery
	late      list.List  // of *Delivery, oldest first
	lateBytes int64
}

// Delivery follows a reply, or each message of a stream in turn, until its reader has taken it.
//
// A reply that may be large holds room from before it is built. It gives that back when its
// reader turns out to be late, so a reader that has stopped cannot hold up other callers.
type Delivery struct {
	readers *readers
	cut     func() // disconnects the reader

	room     *semaphore.Weighted
	reserved int64

	size, holds int64 // of the message, and of the memory that goes with it
	timer       *time.Timer
	since       time.Time // zero unless it is waiting
	waited      time.Duration
	late        *list.Element
}

// Wait notes that a message of size bytes is waiting for its reader, and holds that much memory meanwhile.
// The waits for the parts of one message add up, and the largest figures count.
func (d *Delivery) Wait(size, holds int64) {
	d.readers.mu.Lock()
	defer d.readers.mu.Unlock()
	if d.late != nil {
		return
	}
	d.size, d.holds, d.since = max(d.size, size), max(d.holds, holds), time.Now()
	left := patience + time.Duration(d.size)*time.Second/patienceBytes - d.waited
	if d.timer == nil {
		d.timer = time.AfterFunc(left, d.markLate)
	} else {
		d.timer.Reset(left)
	}
}

// Resume notes that the reader has taken a part of the message.
func (d *Delivery) Resume() {
	d.readers.mu.Lock()
	defer d.readers.mu.Unlock()
	d.stopWaiting()
}

// End notes that the message holds no more memory. The next may follow.
func (d *Delivery) End() {
	d.readers.mu.Lock()
	defer d.readers.mu.Unlock()
	d.stopWaiting()
	d.keepRoom(0)
	d.readers.remove(d)
	d.size, d.holds, d.waited = 0, 0, 0
}

func (d *Delivery) stopWaiting() {
	if !d.since.IsZero() {
		d.timer.Stop()
		d.waited += time.Since(d.since)
		d.since = time.Time{}
	}
}

func (d *Delivery) holdRoom(room *semaphore.Weighted, bytes int64) {
	d.readers.mu.Lock()
	defer d.readers.mu.Unlock()
	d.room, d.reserved = room, bytes
}

// shrinkRoom gives back the room that a reply has turned out not to need.
func (d *Delivery) shrinkRoom(bytes int64) {
	d.readers.mu.Lock()
	defer d.readers.mu.Unlock()
	d.keepRoom(bytes)
}

func (d *Delivery) keepRoom(bytes int64) {
	if d.reserved > bytes {
		d.room.Release(d.reserved - bytes)
		d.reserved = bytes
	}
}

func (d *Delivery) markLate() {
	r := d.readers
	r.mu.Lock()
	defer r.mu.Unlock()
	if d.since.IsZero() || d.late != nil {
		return // the reader was just in time
	}
	d.keepRoom(0)
	d.late = r.late.PushBack(d)
	r.lateBytes += d.holds
	// The last one stays, so that a slow reader can take a reply of any size.
	for r.lateBytes > maxLateBytes && r.late.Len() > 1 {
		oldest, _ := r.late.Front().Value.(*Delivery)
		r.remove(oldest)
		oldest.cut()
	}
}

func (r *readers) remove(d *Delivery) {
	if d.late != nil {
		r.late.Remove(d.late)
		r.lateBytes -= d.holds
		d.late = nil
	}
}

// WatchHolds estimates the memory of a watch whose reader has stopped at a message of some size:
// the few messages that are on their way, as sent and as decoded, and the changes that queue behind them.
func WatchHolds(size int64) int64 { return 1<<20 + 6*size }
