package limit

import (
	"container/list"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// A reader is late once it has kept a message waiting for lateAfter, plus the time that the message takes at minReadSpeed.
	lateAfter    = 2 * time.Second
	minReadSpeed = 8 << 20 // bytes a second
	// maxLateBytes is the memory that the messages of all late readers may take together.
	maxLateBytes = 64 << 20
)

// readers keeps the readers that are late within one budget, by cutting off those that have been late for longest.
type readers struct {
	mu        sync.Mutex // also guards every Delivery
	late      list.List  // of *Delivery, oldest first
	lateBytes int64
}

// Delivery tracks a reply, or each message of a stream in turn, until its reader has taken it.
//
// A reply that may be large reserves room, which is a share of a fixed amount of memory, before it is
// built. Other calls queue for that room. So if a reply kept its room until it was read, a few readers
// that had stopped would block every such call. Instead, a timer runs while the message waits. When the
// timer fires, the reader is late: the room is given back, and the message counts against a separate
// budget for late readers. Nobody queues for that budget. Past it, the oldest late readers are cut off.
type Delivery struct {
	readers *readers
	cutOff  func() // disconnects the reader

	room     *semaphore.Weighted
	reserved int64

	size   int64 // of the message, in bytes
	memory int64 // that stays in use until the message has been read, in bytes
	timer  *time.Timer
	since  time.Time     // when the present wait began, or zero if there is none
	waited time.Duration // for the earlier parts of the message
	late   *list.Element // in readers.late, or nil
}

// Wait notes that a message of size bytes is waiting for its reader, and how much memory that keeps in use.
// The waits for the parts of one message add up, and the largest figures count.
func (d *Delivery) Wait(size, memory int64) {
	d.readers.mu.Lock()
	defer d.readers.mu.Unlock()
	if d.late != nil {
		return
	}
	d.size = max(d.size, size)
	d.memory = max(d.memory, memory)
	d.since = time.Now()
	left := lateAfter + time.Duration(d.size)*time.Second/minReadSpeed - d.waited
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

// End notes that the message has been read or dropped. The next one may follow.
func (d *Delivery) End() {
	d.readers.mu.Lock()
	defer d.readers.mu.Unlock()
	d.stopWaiting()
	d.keepRoom(0)
	d.readers.remove(d)
	d.size, d.memory, d.waited = 0, 0, 0
}

func (d *Delivery) stopWaiting() {
	if !d.since.IsZero() {
		d.timer.Stop()
		d.waited += time.Since(d.since)
		d.since = time.Time{}
	}
}

func (d *Delivery) setRoom(room *semaphore.Weighted, bytes int64) {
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

// keepRoom gives back all of the room but so many bytes. The caller has locked d.readers.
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
	r.lateBytes += d.memory
	// The last one stays, so that a slow reader can take a reply of any size.
	for r.lateBytes > maxLateBytes && r.late.Len() > 1 {
		oldest, _ := r.late.Front().Value.(*Delivery)
		r.remove(oldest)
		oldest.cutOff()
	}
}

func (r *readers) remove(d *Delivery) {
	if d.late != nil {
		r.late.Remove(d.late)
		r.lateBytes -= d.memory
		d.late = nil
	}
}

// WatchMemory estimates the memory of a watch whose reader has stopped at a message of some size:
// the few messages that are on their way, as sent and as decoded, and the changes that queue behind them.
func WatchMemory(size int64) int64 { return 1<<20 + 6*size }
