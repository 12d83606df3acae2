package memetcd

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

type lease struct {
	lasts    time.Duration // its TTL, on the caller's clock
	deadline time.Time
	timer    *time.Timer
	keys     map[string]bool
}

func (l *lease) renew() {
	l.deadline = time.Now().Add(l.lasts)
	l.timer.Reset(l.lasts)
}

// Grant starts a lease, and returns its ID. It chooses one if id is 0.
func (e *Etcd) Grant(_ context.Context, id int64, ttl time.Duration) (int64, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.reserve(1); err != nil {
		return 0, err
	}
	if e.leases[id] != nil {
		return 0, rpctypes.ErrLeaseExist
	}
	if id == 0 {
		e.lastLease++
		id = e.lastLease
	}
	l := &lease{lasts: time.Duration(float64(ttl) / e.cfg.ClockRate), keys: map[string]bool{}}
	l.deadline = time.Now().Add(l.lasts)
	l.timer = time.AfterFunc(l.lasts, func() { e.expire(id, l) })
	e.leases[id] = l
	return id, nil
}

// expire looks at the deadline again, since the timer may have fired just before a renewal.
func (e *Etcd) expire(id int64, l *lease) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.leases[id] == l && !time.Now().Before(l.deadline) {
		e.revoke(id)
	}
}

// Renew gives a lease its whole TTL again.
func (e *Etcd) Renew(_ context.Context, id int64) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	l := e.leases[id]
	if l == nil {
		return rpctypes.ErrLeaseNotFound
	}
	l.renew()
	return nil
}

// TimeToLive returns how long a lease has left, rounded down to seconds, or 0 if it has ended.
func (e *Etcd) TimeToLive(_ context.Context, id int64) (time.Duration, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	l := e.leases[id]
	if l == nil {
		return 0, nil
	}
	return time.Until(l.deadline).Truncate(time.Second), nil
}

// Revoke ends a lease, and deletes its keys in one revision.
func (e *Etcd) Revoke(_ context.Context, id int64) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.leases[id] == nil {
		return rpctypes.ErrLeaseNotFound
	}
	e.revoke(id)
	return nil
}

func (e *Etcd) revoke(id int64) {
	l := e.leases[id]
	l.timer.Stop()
	delete(e.leases, id)
	var events []*mvccpb.Event
	for _, key := range slices.Sorted(maps.Keys(l.keys)) {
		events = append(events, e.deleteRange([]byte(key), nil)...)
	}
	e.commit(events)
}

// ReplaceLeader begins a new term, whose leader gives every lease its whole TTL again.
//
// The former leader hears of no renewal from here on. If it was only frozen, call wake to let it
// run again: it then revokes the leases that have run out by its own deadlines, as the real one can.
func (e *Etcd) ReplaceLeader() (wake func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.term++
	deadlines := map[int64]time.Time{}
	for id, l := range e.leases {
		deadlines[id] = l.deadline
		l.renew()
	}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		for id, deadline := range deadlines {
			if e.leases[id] != nil && !time.Now().Before(deadline) {
				e.revoke(id)
			}
		}
	}
}
