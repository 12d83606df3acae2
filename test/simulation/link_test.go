//go:build simulation

package simulation

import (
	"context"
	"sync"
	"time"
)

// baseDelay is how long a message takes on a sound link. Without it, no two calls would overlap.
const baseDelay = 200 * time.Microsecond

// link is one direction between two parts of the cluster. It says when a message may arrive.
type link struct {
	mu      sync.Mutex
	delay   time.Duration
	losing  bool
	holds   int
	resumed chan struct{} // closed when the last hold ends
}

// slow makes messages take d longer, until undo is called.
func (l *link) slow(d time.Duration) (undo func()) {
	l.update(func() { l.delay += d })
	return func() { l.update(func() { l.delay -= d }) }
}

// lose makes the messages that are sent from now on vanish, until undo is called.
func (l *link) lose() (undo func()) {
	l.update(func() { l.losing = true })
	return func() { l.update(func() { l.losing = false }) }
}

// hold keeps every message back until undo is called. They then arrive, however late that is.
func (l *link) hold() (undo func()) {
	l.update(func() {
		if l.holds == 0 {
			l.resumed = make(chan struct{})
		}
		l.holds++
	})
	return func() {
		l.update(func() {
			l.holds--
			if l.holds == 0 {
				close(l.resumed)
				l.resumed = nil
			}
		})
	}
}

func (l *link) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// send returns when a message that leaves now is due, and false if it is lost.
func (l *link) send() (due time.Time, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Now().Add(baseDelay + l.delay), !l.losing
}

// await waits until a message that is due at some time arrives, and reports false if ctx ends first.
func (l *link) await(ctx context.Context, due time.Time) bool {
	if wait := time.Until(due); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return false
		}
	}
	l.mu.Lock()
	resumed := l.resumed
	l.mu.Unlock()
	if resumed != nil {
		select {
		case <-resumed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// carry sends a message and waits for it, and reports whether it arrived.
func (l *link) carry(ctx context.Context) bool {
	due, ok := l.send()
	return ok && l.await(ctx, due)
}

// route is the links from a caller to what it calls, and back.
type route struct{ out, back link }

// hold is a partition that TCP rides out, or a stall of either end.
func (r *route) hold() (undo func()) { return both(r.out.hold(), r.back.hold()) }

func (r *route) lose() (undo func()) { return both(r.out.lose(), r.back.lose()) }

func (r *route) slow(d time.Duration) (undo func()) { return both(r.out.slow(d), r.back.slow(d)) }

func both(undos ...func()) (undo func()) {
	return func() {
		for _, undo := range undos {
			undo()
		}
	}
}
